<?xml version="1.0" encoding="UTF-8"?>
<!-- The servers that `npm run servers` fetches. Each profile is a release line, oldest first. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>zk-cluster-state</groupId>
  <artifactId>servers</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <profiles>
    <profile><id>3.5</id><properties><release>3.5.10</release></properties></profile>
    <profile><id>3.6</id><properties><release>3.6.4</release></properties></profile>
    <profile><id>3.7</id><properties><release>3.7.2</release></properties></profile>
    <profile><id>3.8</id><properties><release>3.8.7</release></properties></profile>
    <profile><id>3.9</id><properties><release>3.9.7</release></properties></profile>
    <profile><id>3.10</id><properties><release>3.10.0</release></properties></profile>
  </profiles>

  <!--
    ZooKeeper's two jars are copied without its own list of libraries, which differs from line to
    line: each has another logger, and 3.10 leaves out the Netty that TLS needs.
  -->
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.9.0</version>
        <configuration>
          <artifactItems>
            <artifactItem>
              <groupId>org.apache.zookeeper</groupId>
              <artifactId>zookeeper</artifactId>
              <version>${release}</version>
            </artifactItem>
            <artifactItem>
              <groupId>org.apache.zookeeper</groupId>
              <artifactId>zookeeper-jute</artifactId>
              <version>${release}</version>
            </artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <!-- These libraries serve every line. -->
  <dependencies>
    <dependency>
      <groupId>io.netty</groupId>
      <artifactId>netty-handler</artifactId>
      <version>4.1.135.Final</version>
    </dependency>
    <dependency>
      <groupId>io.netty</groupId>
      <artifactId>netty-transport-native-epoll</artifactId>
      <version>4.1.135.Final</version>
    </dependency>
    <dependency>
      <groupId>commons-io</groupId>
      <artifactId>commons-io</artifactId>
      <version>2.17.0</version>
    </dependency>
    <dependency>
      <groupId>dnsjava</groupId>
      <artifactId>dnsjava</artifactId>
      <version>3.6.3</version>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>io.dropwizard.metrics</groupId>
      <artifactId>metrics-core</artifactId>
      <version>4.1.12.1</version>
    </dependency>
    <dependency>
      <groupId>org.xerial.snappy</groupId>
      <artifactId>snappy-java</artifactId>
      <version>1.1.10.5</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
