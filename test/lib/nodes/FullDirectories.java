import java.io.File;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.server.DataTree;
import org.apache.zookeeper.server.persistence.FileTxnSnapLog;

/** Writes a snapshot into the folder of the first argument. The others name its full directories. */
public class FullDirectories {
  public static void main(String[] args) throws Exception {
    DataTree tree = new DataTree();
    for (int index = 1; index < args.length; index++) {
      tree.createNode(args[index], new byte[0], ZooDefs.Ids.OPEN_ACL_UNSAFE, 0, -1, 1, 0);
      tree.setCversionPzxid(args[index], Integer.MAX_VALUE, 2);
    }
    tree.lastProcessedZxid = 2;
    File folder = new File(args[0]);
    new FileTxnSnapLog(folder, folder).save(tree, new ConcurrentHashMap<>(), true);
  }
}
