// Answers each line `work address path size` with the milliseconds that it took, and those of CPU.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-zookeeper/zk"
)

const inFlight = 256

var payload = make([]byte, 100)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func cpuMs() float64 {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

// together runs `count` tasks at once, and waits for all.
func together(count int, task func(index int)) {
	var running sync.WaitGroup
	running.Add(count)
	for index := range count {
		go func() {
			defer running.Done()
			task(index)
		}()
	}
	running.Wait()
}

func inSeries(count int, request func(node string), node string) func() {
	return func() {
		for range count {
			request(node)
		}
	}
}

func inLanes(count int, request func(node string), path string) func() {
	var started atomic.Int64
	return func() {
		together(inFlight, func(lane int) {
			node := fmt.Sprintf("%s/%d", path, lane)
			for started.Add(1) <= int64(count) {
				request(node)
			}
		})
	}
}

func watch(writer, watcher *zk.Conn, path string, count int) func() {
	seen := make(chan string)
	go func() {
		for range count + 1 {
			data, _, changed, err := watcher.GetW(path)
			must(err)
			seen <- string(data)
			<-changed
		}
	}()
	<-seen
	return func() {
		for n := range count {
			value := strconv.Itoa(n)
			_, err := writer.Set(path, []byte(value), -1)
			must(err)
			if <-seen != value {
				panic("the watcher saw another value")
			}
		}
	}
}

// It has no recursive watch, so each node needs two of its own.
func load(client *zk.Conn, path string) {
	_, _, _, err := client.GetW(path)
	must(err)
	names, _, _, err := client.ChildrenW(path)
	must(err)
	together(len(names), func(index int) { load(client, path+"/"+names[index]) })
}

func acquire(client *zk.Conn, path string) *zk.Lock {
	lock := zk.NewLock(client, path, zk.WorldACL(zk.PermAll))
	must(lock.Lock())
	return lock
}

// It has no latch, so the line is one of locks.
func handoff(line []*zk.Conn, path string) func() {
	first, done := acquire(line[0], path), make(chan bool)
	go func() {
		together(len(line)-1, func(index int) { must(acquire(line[index+1], path).Unlock()) })
		close(done)
	}()
	for joined := 0; joined < len(line); {
		names, _, err := line[0].Children(path)
		must(err)
		joined = len(names)
	}
	// By then each has listed the line, and set its watch.
	for range 3 {
		together(len(line), func(index int) { roundTrip(line[index]) })
	}
	return func() {
		must(first.Unlock())
		<-done
	}
}

func roundTrip(client *zk.Conn) {
	_, _, err := client.Exists("/")
	must(err)
}

// prepare returns the part to be timed, or nil for work that this client does not offer.
func prepare(work string, connect func() *zk.Conn, path string, size int) func() {
	client := connect()
	read := func(node string) {
		_, _, err := client.Get(node)
		must(err)
	}
	write := func(node string) {
		_, err := client.Set(node, payload, -1)
		must(err)
	}
	switch work {
	case "reads":
		return inLanes(size, read, path)
	case "serialReads":
		return inSeries(size, read, path)
	case "writes":
		return inLanes(size, write, path)
	case "serialWrites":
		return inSeries(size, write, path)
	case "lock":
		return inSeries(size, func(node string) { must(acquire(client, node).Unlock()) }, path)
	case "watch":
		return watch(client, connect(), path, size)
	case "tree":
		return func() { load(client, path) }
	case "handoff":
		line := []*zk.Conn{client}
		for len(line) < size {
			line = append(line, connect())
		}
		return handoff(line, path)
	}
	return nil
}

func answer(request string) string {
	var work, address, path string
	var size int
	_, err := fmt.Sscan(request, &work, &address, &path, &size)
	must(err)
	var open []*zk.Conn
	defer func() { together(len(open), func(index int) { open[index].Close() }) }()
	connect := func() *zk.Conn {
		silent := zk.WithLogger(log.New(io.Discard, "", 0))
		client, _, err := zk.Connect([]string{address}, 30*time.Second, silent)
		must(err)
		roundTrip(client)
		open = append(open, client)
		return client
	}
	timed := prepare(work, connect, path, size)
	if timed == nil {
		return "NaN NaN"
	}
	cpuBefore, startedAt := cpuMs(), time.Now()
	timed()
	return fmt.Sprint(time.Since(startedAt).Seconds()*1e3, cpuMs()-cpuBefore)
}

func main() {
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		fmt.Println(answer(requests.Text()))
	}
}
