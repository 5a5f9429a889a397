<?xml version="1.0" encoding="UTF-8"?>
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal><SocketReceiveBufferSize max="16MiB"/></Internal>
  </Domain>
</CycloneDDS>
