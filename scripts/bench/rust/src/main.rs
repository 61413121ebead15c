//! Answers each line `work address path size` with the milliseconds that it took, and those of CPU.
use std::cell::Cell;
use std::future::Future;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use zookeeper_client::{Acls, AddWatchMode, Client, LockPrefix};

const IN_FLIGHT: usize = 256;
const PAYLOAD: [u8; 100] = [b'x'; 100];

type Figures = (f64, f64);

fn cpu_ms() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid timespec for the call to fill.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 * 1e3 + now.tv_nsec as f64 / 1e6
}

async fn time(work: impl Future) -> Figures {
    let (cpu_before, started_at) = (cpu_ms(), Instant::now());
    work.await;
    (started_at.elapsed().as_secs_f64() * 1e3, cpu_ms() - cpu_before)
}

/// Makes `count` requests, `lanes` at a time.
async fn in_lanes(count: usize, lanes: &[String], request: impl AsyncFn(&str)) -> Figures {
    let left = Cell::new(count);
    time(join_all(lanes.iter().map(async |node| {
        while left.get() > 0 {
            left.set(left.get() - 1);
            request(node).await;
        }
    })))
    .await
}

/// Dropping a lock would delete its node in the background. This leaves that to `release`.
async fn acquire(client: &Client, path: &str) -> String {
    let prefix = LockPrefix::new_curator(path, "lock-").unwrap();
    let lock = client.lock(prefix, b"", Acls::anyone_all()).await.unwrap();
    let node = lock.lock_path().to_owned();
    std::mem::forget(lock);
    node
}

async fn release(client: &Client, node: String) {
    client.delete(&node, None).await.unwrap();
}

async fn watch(writer: &Client, watcher: &Client, path: &str, count: usize) -> Figures {
    let mut next = watcher.get_and_watch_data(path).await.unwrap().2;
    time(async {
        for value in (0..count).map(|n| n.to_string().into_bytes()) {
            let follow = async {
                next.changed().await;
                watcher.get_and_watch_data(path).await.unwrap()
            };
            let (written, (seen, _, renewed)) =
                join(writer.set_data(path, &value, None), follow).await;
            written.unwrap();
            assert_eq!(seen, value);
            next = renewed;
        }
    })
    .await
}

async fn load(client: &Client, path: String) {
    let (_, stat) = client.get_data(&path).await.unwrap();
    if stat.num_children > 0 {
        let names = client.list_children(&path).await.unwrap();
        Box::pin(join_all(names.iter().map(|name| load(client, format!("{path}/{name}"))))).await;
    }
}

/// It has no latch, so the line is one of locks.
async fn handoff(line: &[Client], path: &str) -> Figures {
    let first = acquire(&line[0], path).await;
    let waiters: Vec<_> = line[1..]
        .iter()
        .map(|client| {
            let (client, path) = (client.clone(), path.to_owned());
            tokio::spawn(async move { release(&client, acquire(&client, &path).await).await })
        })
        .collect();
    while line[0].list_children(path).await.unwrap().len() < line.len() {}
    // By then each has listed the line, and set its watch.
    for _ in 0..3 {
        join_all(line.iter().map(|client| client.check_stat("/"))).await;
    }
    time(async {
        release(&line[0], first).await;
        for waiter in waiters {
            waiter.await.unwrap();
        }
    })
    .await
}

async fn run(work: &str, clients: &[Client], path: &str, size: usize) -> Figures {
    let client = &clients[0];
    let lanes: Vec<_> = (0..IN_FLIGHT).map(|lane| format!("{path}/{lane}")).collect();
    let one_lane = [path.to_owned()];
    let read = async |node: &str| drop(client.get_data(node).await.unwrap());
    let write = async |node: &str| _ = client.set_data(node, &PAYLOAD, None).await.unwrap();
    let cycle = async |node: &str| release(client, acquire(client, node).await).await;
    match work {
        "reads" => in_lanes(size, &lanes, read).await,
        "serialReads" => in_lanes(size, &one_lane, read).await,
        "writes" => in_lanes(size, &lanes, write).await,
        "serialWrites" => in_lanes(size, &one_lane, write).await,
        "lock" => in_lanes(size, &one_lane, cycle).await,
        "watch" => watch(client, &clients[1], path, size).await,
        "handoff" => handoff(clients, path).await,
        "tree" => {
            time(async {
                let _watcher = client.watch(path, AddWatchMode::PersistentRecursive).await.unwrap();
                load(client, path.to_owned()).await;
            })
            .await
        }
        _ => (f64::NAN, f64::NAN),
    }
}

// On one thread, no reply has to wake another.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let [work, address, path, size] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("not a request: {line}");
        };
        let size = size.parse().unwrap();
        let sessions = match work {
            "handoff" => size,
            "watch" => 2,
            _ => 1,
        };
        let mut clients = Vec::new();
        for _ in 0..sessions {
            let connector = Client::connector().with_session_timeout(Duration::from_secs(30));
            clients.push(connector.connect(address).await.unwrap());
        }
        let (took_ms, cpu_ms) = run(work, &clients, path, size).await;
        let mut states: Vec<_> = clients.iter().map(Client::state_watcher).collect();
        drop(clients);
        join_all(states.iter_mut().map(|state| state.changed())).await;
        println!("{took_ms} {cpu_ms}");
    }
}
