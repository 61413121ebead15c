import { combineLatest } from 'rxjs';
import { Snowflake } from '../../index.js';
import { joinPlayground } from '../support/playground.js';

export interface MemberStatus {
  leads: boolean;
  greeting: string | undefined;
}

const { storm, name } = await joinPlayground();
const say = (text: string): void => console.log(`  ${name}: ${text}`);

const machine = await storm.machineId('demo');
say(`machine id ${machine.id}, first Snowflake id ${new Snowflake(machine).next()}`);

const latch = await storm.leaderLatch('demo', { id: name });
latch.leadership$.subscribe((term) => term && say(`I lead, with fencing token ${term.token}`));

const greeting$ = storm.collection<string>('settings').watch('greeting');
greeting$.subscribe((greeting) => greeting && say(`the greeting is "${greeting}"`));

const statuses = storm.collection<MemberStatus>('members', undefined, { ephemeral: true });
combineLatest([latch.leadership$, greeting$]).subscribe(([term, greeting]) => {
  statuses.set(name, { leads: term !== undefined, greeting }).catch(console.error);
});
