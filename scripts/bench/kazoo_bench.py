"""Answers each line `work address path size` with the milliseconds that kazoo took, and those of CPU."""
import queue
import sys
import threading
import time

from kazoo.client import KazooClient
from kazoo.recipe.cache import TreeCache, TreeEvent

IN_FLIGHT = 256
clients = []
# Sessions are slow to open, so a handoff that is repeated uses those of the last one.
spares = []


def connect(address):
    client = spares.pop() if spares else KazooClient(address, timeout=30)
    client.start()
    clients.append(client)
    return client


def pipelined(path, size, request):
    def run():
        room = threading.Semaphore(IN_FLIGHT)
        for n in range(size):
            room.acquire()
            request(f"{path}/{n % IN_FLIGHT}").rawlink(lambda _: room.release())
        for _ in range(IN_FLIGHT):
            room.acquire()

    return run


def reads(address, path, size):
    return pipelined(path, size, connect(address).get_async)


def serial_reads(address, path, size):
    client = connect(address)
    return lambda: [client.get(path) for _ in range(size)]


def writes(address, path, size):
    client = connect(address)
    return pipelined(path, size, lambda node: client.set_async(node, b"x" * 100))


def serial_writes(address, path, size):
    client = connect(address)
    return lambda: [client.set(path, b"x" * 100) for _ in range(size)]


def watch(address, path, size):
    writer, seen = connect(address), queue.Queue()
    connect(address).DataWatch(path, lambda data, stat: seen.put(data))
    seen.get()

    def run():
        for value in (str(n).encode() for n in range(size)):
            writer.set(path, value)
            while seen.get() != value:
                pass

    return run


def tree(address, path, size):
    cache, loaded = TreeCache(connect(address), path), threading.Event()
    cache.listen(lambda event: event.event_type == TreeEvent.INITIALIZED and loaded.set())
    return lambda: (cache.start(), loaded.wait())


def handoff(address, path, size):
    first = connect(address).Lock(path)
    first.acquire()
    threads = []
    for _ in range(size - 1):
        election = connect(address).Election(path)
        threads.append(threading.Thread(target=election.run, args=(lambda: None,)))
        threads[-1].start()
        while len(first.client.get_children(path)) <= len(threads):
            time.sleep(0.001)
    return lambda: (first.release(), [thread.join() for thread in threads])


def lock(address, path, size):
    mutex = connect(address).Lock(path)

    def run():
        for _ in range(size):
            with mutex:
                pass

    return run


def locking_queue(address, path, size):
    backlog = connect(address).LockingQueue(f"{path}/kazoo")
    for start in range(0, size, 100):
        backlog.put_all([b"x" * 100] * min(100, size - start))
    return lambda: [(backlog.get(), backlog.consume()) for _ in range(size)]


works = {each.__name__: each for each in (reads, writes, watch, tree, handoff, lock)}
works["serialReads"] = serial_reads
works["serialWrites"] = serial_writes
works["queue"] = locking_queue


def close(some):
    while some:
        client = some.pop()
        client.stop()
        client.close()


last_line = None
for line in sys.stdin:
    if line != last_line:
        close(spares)
    last_line = line
    work, address, path, size = line.split()
    timed = works[work](address, path, int(size))
    cpu_before, started_at = time.process_time(), time.perf_counter()
    timed()
    took_ms = (time.perf_counter() - started_at) * 1000
    cpu_ms = (time.process_time() - cpu_before) * 1000
    if work == "handoff":
        spares, clients = clients, []
    close(clients)
    print(took_ms, cpu_ms, flush=True)
