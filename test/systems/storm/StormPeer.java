import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.cluster.IStormClusterState;
import org.apache.storm.daemon.nimbus.Nimbus;
import org.apache.storm.daemon.nimbus.TopologyActions;
import org.apache.storm.generated.*;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.*;
import org.apache.storm.thrift.*;
import org.apache.storm.thrift.meta_data.FieldMetaData;
import org.apache.storm.topology.*;
import org.apache.storm.topology.base.*;
import org.apache.storm.tuple.*;
import org.apache.storm.utils.Utils;

/**
 * Runs a LocalCluster, which listens on nothing, and answers each line with one line. It takes
 * ZooKeeper's host and port, and Storm's root.
 */
public class StormPeer {
  static final String BOLT = "my bolt (é*~/+)";
  static final int TUPLES = 20, FAILURES = 12;
  static LocalCluster cluster;

  public static class Numbers extends BaseRichSpout {
    SpoutOutputCollector collector;
    int sent;

    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
      this.collector = collector;
    }

    public void nextTuple() {
      if (sent < TUPLES) collector.emit(new Values(++sent), sent);
      else Utils.sleep(100);
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) { declarer.declare(new Fields("n")); }
  }

  public static class Picky extends BaseRichBolt {
    OutputCollector collector;

    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
      this.collector = collector;
    }

    public void execute(Tuple tuple) {
      int n = tuple.getInteger(0);
      if (n > FAILURES) {
        collector.ack(tuple);
        return;
      }
      collector.reportError(new ArithmeticException("tuple " + n + " is naïve 🌩"));
      collector.fail(tuple);
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
  }

  public static void main(String[] args) throws Exception {
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    // The classes of a source file are not on the class path.
    Utils.setClassLoaderForJavaDeSerialize(StormPeer.class.getClassLoader());
    cluster = new LocalCluster.Builder().withSupervisors(2).withPortsPerSupervisor(3).withDaemonConf(Map.of(
        "storm.zookeeper.servers", List.of(args[0]),
        "storm.zookeeper.port", Integer.parseInt(args[1]),
        "storm.zookeeper.root", args[2],
        "storm.local.hostname", "localhost",
        "storm.metricstore.class", "org.apache.storm.metricstore.NoOpMetricStore",
        "storm.daemon.metrics.reporter.plugins", List.of(),
        "supervisor.scheduler.meta", Map.of("rack", "r1"),
        "supervisor.heartbeat.frequency.secs", 2,
        "executor.metrics.frequency.secs", 2)).build();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      try {
        out.println(new ObjectMapper().writeValueAsString(plain(run(line.split(" ")))));
      } catch (Exception e) {
        out.println("threw " + e.toString().replace('\n', ' '));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  static Object run(String[] words) throws Exception {
    Nimbus nimbus = cluster.getNimbus();
    switch (words[0]) {
      case "report": return report(nimbus, cluster.getClusterState());
      case "submit": submit(words[1], Integer.parseInt(words[2])); break;
      case "deactivate": nimbus.deactivate(words[1]); break;
      case "debug": nimbus.debug(words[1], BOLT, true, 12.5); break;
      case "log":
        LogLevel level = new LogLevel(LogLevelAction.UPDATE);
        level.set_target_log_level("ERROR");
        level.set_reset_log_level_timeout_secs(3600);
        LogConfig config = new LogConfig();
        config.put_to_named_logger_level("com.example", level);
        nimbus.setLogConfig(nimbus.getTopologySummaryByName(words[1]).get_id(), config);
        break;
      case "rebalance":
        RebalanceOptions rebalance = new RebalanceOptions();
        rebalance.set_wait_secs(Integer.parseInt(words[2]));
        rebalance.set_num_workers(1);
        rebalance.put_to_num_executors(BOLT, 1);
        rebalance.put_to_topology_resources_overrides(BOLT, Map.of("topology.component.cpu.pcore.percent", 25.0));
        rebalance.set_topology_conf_overrides("{\"topology.max.spout.pending\":50}");
        nimbus.rebalance(words[1], rebalance);
        break;
      case "finish-rebalance":
        // What Nimbus's timer calls when the wait is over.
        var transition = Nimbus.class.getDeclaredMethod("transition", String.class, TopologyActions.class, Object.class, boolean.class);
        transition.setAccessible(true);
        transition.invoke(nimbus, words[1], TopologyActions.DO_REBALANCE, null, true);
        break;
      case "kill":
        KillOptions kill = new KillOptions();
        kill.set_wait_secs(Integer.parseInt(words[2]));
        nimbus.killTopologyWithOpts(words[1], kill);
        break;
      case "stop": cluster.close(); break;
      default: throw new IllegalArgumentException(words[0]);
    }
    return "ok";
  }

  static void submit(String name, int workers) throws Exception {
    TopologyBuilder builder = new TopologyBuilder();
    builder.setSpout("numbers", new Numbers());
    // One task gets every tuple, so the errors come in a known order.
    builder.setBolt(BOLT, new Picky(), 2).setNumTasks(4).globalGrouping("numbers");
    Config conf = new Config();
    conf.setNumWorkers(workers);
    conf.setNumAckers(1);
    conf.setStatsSampleRate(1);
    conf.put("topology.version", "7");
    conf.put("topology.max.error.report.per.interval", 100);
    // Idle executors otherwise poll, and take the cores from the test.
    conf.put("topology.bolt.wait.progressive.level2.count", 0);
    conf.put("topology.bolt.wait.progressive.level3.sleep.millis", 50);
    cluster.submitTopology(name, conf, builder.createTopology());
  }

  /** What Nimbus tells its clients and, for the fields that it keeps to itself, what it reads. */
  static Object report(Nimbus nimbus, IStormClusterState stored) throws Exception {
    ClusterSummary summary = nimbus.getClusterInfo();
    Map<String, Object> topologies = new TreeMap<>();
    for (TopologySummary topology : summary.get_topologies()) {
      String id = topology.get_id();
      Map<String, Object> parts = new TreeMap<>();
      parts.put("info", nimbus.getTopologyInfo(id));
      parts.put("logConfig", nimbus.getLogConfig(id));
      parts.put("base", stored.stormBase(id, null));
      parts.put("assignment", stored.assignmentInfo(id, null));
      parts.put("lastError", stored.lastError(id, BOLT));
      topologies.put(id, parts);
    }
    return new TreeMap<>(Map.of("leader", nimbus.getLeader(), "summary", summary,
        "supervisors", stored.allSupervisorInfo(), "topologies", topologies));
  }

  /** Thrift as JSON, under Storm's own field names. A key that is no string becomes its JSON. */
  @SuppressWarnings({"rawtypes", "unchecked"})
  static Object plain(Object value) throws Exception {
    Map<String, Object> object = new TreeMap<>();
    if (value instanceof TBase struct) {
      for (Object key : FieldMetaData.getStructMetaDataMap((Class) struct.getClass()).keySet()) {
        TFieldIdEnum field = (TFieldIdEnum) key;
        if (!struct.isSet(field)) continue;
        String name = java.util.regex.Pattern.compile("_(.)").matcher(field.getFieldName())
            .replaceAll(match -> match.group(1).toUpperCase());
        object.put(name, plain(struct.getFieldValue(field)));
      }
    } else if (value instanceof Map<?, ?> map) {
      for (Map.Entry<?, ?> entry : map.entrySet()) {
        Object key = entry.getKey();
        object.put(key instanceof String text ? text : new ObjectMapper().writeValueAsString(plain(key)), plain(entry.getValue()));
      }
    } else if (value instanceof Collection<?> collection) {
      List<Object> list = new ArrayList<>();
      for (Object element : collection) list.add(plain(element));
      return list;
    } else {
      return value;
    }
    return object;
  }
}
