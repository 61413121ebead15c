import com.sun.management.OperatingSystemMXBean;
import java.io.*;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;
import org.apache.curator.framework.*;
import org.apache.curator.framework.api.BackgroundCallback;
import org.apache.curator.framework.recipes.cache.*;
import org.apache.curator.framework.recipes.leader.*;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.queue.*;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryOneTime;

/** Answers each line `work address path size` with the milliseconds that Curator took, and those of CPU. */
public class CuratorBench {
  static final int IN_FLIGHT = 256;
  static final OperatingSystemMXBean SYSTEM = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
  static final Deque<CuratorFramework> open = new ArrayDeque<>();
  /** Sessions are slow to open, so a handoff that is repeated uses those of the last one. */
  static final Deque<CuratorFramework> spares = new ArrayDeque<>();

  interface Work {
    void run() throws Exception;
  }

  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
    for (String line, lastLine = ""; (line = in.readLine()) != null; lastLine = line) {
      if (!line.equals(lastLine)) close(spares);
      String[] words = line.split(" ");
      Work work = prepare(words[0], words[1], words[2], Integer.parseInt(words[3]));
      long cpuBefore = SYSTEM.getProcessCpuTime();
      long startedAt = System.nanoTime();
      work.run();
      double tookMs = (System.nanoTime() - startedAt) / 1e6;
      double cpuMs = (SYSTEM.getProcessCpuTime() - cpuBefore) / 1e6;
      while (words[0].equals("handoff") && !open.isEmpty()) spares.push(open.pop());
      close(open);
      System.out.println(tookMs + " " + cpuMs);
    }
    System.exit(0);
  }

  /** All at once, as each close sleeps for 100 ms. */
  static void close(Deque<CuratorFramework> clients) throws InterruptedException {
    List<Thread> closers = clients.stream().map(each -> new Thread(each::close)).toList();
    closers.forEach(Thread::start);
    for (Thread closer : closers) closer.join();
    clients.clear();
  }

  static CuratorFramework connect(String address) throws Exception {
    CuratorFramework client = spares.poll();
    if (client == null) {
      client = CuratorFrameworkFactory.newClient(address, 30_000, 15_000, new RetryOneTime(1));
      client.start();
    }
    client.blockUntilConnected();
    open.push(client);
    return client;
  }

  static DistributedQueue<byte[]> queue(CuratorFramework client, String path, QueueConsumer<byte[]> consumer) {
    QueueSerializer<byte[]> asIs = new QueueSerializer<>() {
      public byte[] serialize(byte[] item) {
        return item;
      }

      public byte[] deserialize(byte[] bytes) {
        return bytes;
      }
    };
    return QueueBuilder.builder(client, consumer, asIs, path + "/curator/items").lockPath(path + "/curator/locks").buildQueue();
  }

  static Work prepare(String work, String address, String path, int size) throws Exception {
    CuratorFramework client = connect(address);
    return switch (work) {
      case "reads", "writes" -> () -> {
        Semaphore room = new Semaphore(IN_FLIGHT);
        BackgroundCallback done = (source, event) -> room.release();
        byte[] payload = new byte[100];
        for (int n = 0; n < size; n++) {
          room.acquire();
          String node = path + "/" + n % IN_FLIGHT;
          if (work.equals("reads")) client.getData().inBackground(done).forPath(node);
          else client.setData().inBackground(done).forPath(node, payload);
        }
        room.acquire(IN_FLIGHT);
      };
      case "serialReads" -> () -> {
        for (int n = 0; n < size; n++) client.getData().forPath(path);
      };
      case "serialWrites" -> () -> {
        for (int n = 0; n < size; n++) client.setData().forPath(path, new byte[100]);
      };
      case "watch" -> {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        CuratorCache cache = CuratorCache.build(connect(address), path, CuratorCache.Options.SINGLE_NODE_CACHE);
        cache.listenable().addListener((type, old, node) -> seen.add(new String(node.getData())));
        cache.start();
        seen.take();
        yield () -> {
          for (int n = 0; n < size; n++) {
            client.setData().forPath(path, String.valueOf(n).getBytes());
            while (!seen.take().equals(String.valueOf(n))) {}
          }
        };
      }
      case "tree" -> () -> {
        CountDownLatch loaded = new CountDownLatch(1);
        CuratorCache cache = CuratorCache.build(client, path);
        cache.listenable().addListener(CuratorCacheListener.builder().forInitialized(loaded::countDown).build());
        cache.start();
        loaded.await();
      };
      case "handoff" -> {
        List<LeaderLatch> line = new ArrayList<>();
        for (int n = 0; n < size; n++) {
          LeaderLatch latch = new LeaderLatch(connect(address), path);
          latch.start();
          while (latch.getOurPath() == null) Thread.sleep(1);
          line.add(latch);
        }
        line.get(0).await();
        for (CuratorFramework each : open) each.checkExists().forPath("/");
        yield () -> {
          for (LeaderLatch latch : line) {
            latch.await();
            latch.close();
          }
        };
      }
      case "queue" -> {
        try (DistributedQueue<byte[]> producer = queue(client, path, null)) {
          producer.start();
          for (int n = 0; n < size; n++) producer.put(new byte[100]);
          producer.flushPuts(10, TimeUnit.MINUTES);
        }
        CountDownLatch left = new CountDownLatch(size);
        DistributedQueue<byte[]> consumer = queue(client, path, new QueueConsumer<>() {
          public void consumeMessage(byte[] item) {
            left.countDown();
          }

          public void stateChanged(CuratorFramework source, ConnectionState state) {}
        });
        yield () -> {
          consumer.start();
          left.await();
          while (client.checkExists().forPath(path + "/curator/items").getNumChildren() > 0) {}
          consumer.close();
        };
      }
      default -> () -> {
        InterProcessMutex mutex = new InterProcessMutex(client, path);
        for (int n = 0; n < size; n++) {
          mutex.acquire();
          mutex.release();
        }
      };
    };
  }
}
