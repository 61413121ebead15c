<?xml version="1.0" encoding="UTF-8"?>
<!-- Standard output is for the peer's answers. Set the level to "info" to see Storm at work. -->
<Configuration>
  <Appenders><Console name="stderr" target="SYSTEM_ERR"/></Appenders>
  <Loggers><Root level="off"><AppenderRef ref="stderr"/></Root></Loggers>
</Configuration>
