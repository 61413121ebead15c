<?xml version="1.0" encoding="UTF-8"?>
<!-- Storm's daemons, for a LocalCluster. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>zk-cluster-state</groupId>
  <artifactId>storm</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>2.8.3</version>
      <exclusions>
        <!-- Large, and only for the store of metrics. -->
        <exclusion><groupId>org.rocksdb</groupId><artifactId>*</artifactId></exclusion>
        <!-- Its version ranges would query other repositories. -->
        <exclusion><groupId>org.bouncycastle</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
