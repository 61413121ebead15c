import assert from 'node:assert/strict';
import { hasSubscribers } from 'node:diagnostics_channel';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { Mutex, Partitioner, Schedule, WorkQueue } from 'zk-cluster-state';
import { instrument } from 'zk-cluster-state/otel';
import {
  afterTest,
  closing,
  connect,
  connectViaProxy,
  needsWireDriver,
  T,
} from '../support/context.js';
import { joinLatch } from '../support/recipes.js';
import { closedPort } from '../support/relay.js';
import { aborted, reaches, record, until } from '../support/waiting.js';

/** Returns a function that fetches Prometheus's page, and one that adds up a metric's series in it. */
async function withPrometheus() {
  const [host, port] = (await closedPort()).split(':');
  const exporter = new PrometheusExporter({ host, port: Number(port), preventServerStart: true });
  await exporter.startServer();
  const meterProvider = new MeterProvider({ readers: [exporter] });
  const { stop } = instrument({ meterProvider });
  afterTest(() => (stop(), meterProvider.shutdown()));
  const page = async () =>
    (await fetch(`http://${host}:${port}/metrics`, { headers: { connection: 'close' } })).text();
  const sum = async (name, label = '') =>
    (await page())
      .split('\n')
      .filter((line) => line.startsWith(`${name}{`) && line.includes(label))
      .reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
  return { page, sum, stop };
}

describe('OpenTelemetry', () => {
  it('shows a callback for as long as it runs', async () => {
    const { page, sum } = await withPrometheus();
    await new Mutex(await connect(), '/private-lock').run(async () => {
      assert.equal(await sum('zk_running', 'kind="lock"'), 1);
      const first = await sum('zk_running_longest');
      assert.ok(first > 0 && (await sum('zk_running_longest')) > first);
    });
    assert.deepEqual([await sum('zk_running'), await sum('zk_running_longest')], [0, 0]);
    assert.doesNotMatch(await page(), /private/);
  });

  it('lets no gauge go on growing after stop', async () => {
    const { sum, stop } = await withPrometheus();
    await new Mutex(await connect(), '/lock').run(stop);
    assert.equal(await sum('zk_running_longest'), 0);
  });

  it('gives Prometheus calls, retries, holders and lapses, and no path', async () => {
    const { page, sum } = await withPrometheus();
    const { state, proxy } = await connectViaProxy({ sessionTimeoutMs: T });
    await proxy.loseReply({ operation: 'getData' });
    await state.getData('/private');
    await assert.rejects(state.setData('/private', '', { version: 3 }), { code: 'NO_NODE' });
    await new Mutex(state, '/private-lock').run(() => {});
    const shards = closing(new Partitioner(state, '/private-shards', { partitions: 2 }));
    await shards.start();
    const { signal } = await (await joinLatch(state, 'a', '/private-leader')).awaitLeadership();
    await until(() => shards.owned.size === 2);
    assert.equal(await sum('zk_operation_retries_total', 'operation="getNode"'), 1);
    assert.equal(await sum('zk_operation_duration_count', 'error_type="NO_NODE"'), 1);
    assert.equal(await sum('zk_holder_duration_count', 'kind="mutex",reason="CLOSED"'), 1);
    assert.deepEqual(
      [await sum('zk_holders', 'mutex'), await sum('zk_holders', 'partition')],
      [0, 2],
    );
    assert.ok((await sum('zk_holders', 'leadership')) >= 1);
    assert.equal(state.inspect().healthy, true);
    assert.equal(state.inspect().holding.filter(({ kind }) => kind === 'partition').length, 2);

    await proxy.silence();
    await aborted(signal);
    assert.deepEqual([state.inspect().healthy, state.inspect().holding], [false, []]);
    assert.deepEqual([await sum('zk_holders'), await sum('zk_lease_lapses_total')], [0, 1]);
    assert.equal(
      await sum('zk_holder_duration_count', 'kind="partition",reason="LEASE_LAPSED"'),
      2,
    );
    await reaches(state, 'lost');
    assert.equal(await sum('zk_connection_changes_total', 'state="lost"'), 1);
    assert.doesNotMatch(await page(), /private/);
  });

  it("gives Prometheus a queue's depth and runs, and a schedule's last success", async function () {
    needsWireDriver(this);
    const { sum } = await withPrometheus();
    const state = await connect();
    const queue = closing(new WorkQueue(state, '/mail'));
    record(queue.errors$);
    for (const data of ['good', 'fails', 'bad']) await queue.put(data);
    const consumer = queue.consume((item) => {
      if (`${item.data}` === 'fails') throw new Error('down');
      if (`${item.data}` === 'bad') return item.reject();
    });
    await until(async () => (await sum('zk_run_duration_count', 'path="/mail"')) >= 3);
    await consumer.close();
    await Promise.all([queue.put('waits'), queue.put('too')]);
    await queue.stats();
    const depths = ['waiting', 'delayed', 'dead'].map((each) => sum('zk_queue_depth', each));
    const [waiting, delayed, dead] = await Promise.all(depths);
    assert.deepEqual([waiting + delayed, dead], [3, 1]);
    assert.ok((await sum('zk_run_duration_count', 'outcome="threw"')) >= 1);

    const schedule = closing(new Schedule(state, '/nightly', { cron: '0 0 29 2 *' }, () => {}));
    await schedule.start();
    await schedule.trigger();
    const { endedAt } = await until(async () => (await schedule.history())[0]);
    await until(async () => (await sum('zk_schedule_last_success', '/nightly')) === endedAt / 1000);
  });

  it('does not count below zero for what was held before it started', async () => {
    const hold = await new Mutex(await connect(), '/lock').acquire();
    const { sum } = await withPrometheus();
    await hold.release();
    assert.equal(await sum('zk_holders'), 0);
  });

  it("makes spans under the caller's, marks losses, and stops", async () => {
    const exporter = new InMemorySpanExporter();
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
    afterTest(() => (trace.disable(), context.disable()));
    const instrumentation = instrument();
    afterTest(instrumentation.stop);
    const { state, proxy } = await connectViaProxy();
    await state.setData('/untraced', '');
    const parent = await trace.getTracer('test').startActiveSpan('request', async (span) => {
      await state.getData('/traced');
      await assert.rejects(state.create('/untraced'), { code: 'NODE_EXISTS' });
      return span.end() ?? span.spanContext().spanId;
    });
    const hold = await new Mutex(state, '/lock').acquire();
    await proxy.expireSession();
    await aborted(hold.signal);
    const spans = await until(
      () => exporter.getFinishedSpans().length === 4 && exporter.getFinishedSpans(),
    );
    const describeSpan = ({ name, attributes, status, parentSpanContext }) => [
      ...[name, attributes['zk.path'], attributes['error.type']],
      ...[status.code === SpanStatusCode.ERROR, parentSpanContext?.spanId === parent],
    ];
    assert.deepEqual(spans.filter(({ name }) => name !== 'request').map(describeSpan), [
      ['zk getNode', '/traced', undefined, false, true],
      ['zk create', '/untraced', 'NODE_EXISTS', true, true],
      ['zk hold mutex', '/lock', 'SESSION_LOST', true, false],
    ]);
    instrumentation.stop();
    assert.equal(hasSubscribers('zk-cluster-state:operation'), false);
  });
});
