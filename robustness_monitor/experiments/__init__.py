"""Many runs, resumable, in local processes or on a cluster."""
