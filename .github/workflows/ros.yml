name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
        rmw: [rmw_fastrtps_cpp, rmw_cyclonedds_cpp]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      # Each Fast DDS participant takes 64 MB of shared memory, which is all that Docker gives by default.
      options: --shm-size=4g
    defaults:
      run:
        shell: bash
    env:
      RMW_IMPLEMENTATION: ${{ matrix.rmw }}
    steps:
      - uses: actions/checkout@v4
      - name: Install ROS packages
        run: |
          apt-get update
          apt-get install -y make python3-venv "ros-$ROS_DISTRO-${RMW_IMPLEMENTATION//_/-}"
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --from-paths . --ignore-src
      - name: Launch tests
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          source "$RUNNER_TEMP/venv/bin/activate"
          pip install . && pip uninstall -y sensor_faults
          make test-launch
      - name: All other tests
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make test
