import {
  condition,
  defineQuery,
  defineSignal,
  proxyActivities,
  proxyLocalActivities,
  setHandler,
} from '@temporalio/workflow';

interface Activities {
  call(method: string): Promise<void>;
}

const local = proxyLocalActivities<Activities>({ startToCloseTimeout: '10s' });
const ordinary = proxyActivities<Activities>({ startToCloseTimeout: '10s' });

export async function bareBarrier(kind: 'local' | 'ordinary'): Promise<void> {
  const { call } = kind === 'local' ? local : ordinary;
  let [asked, done] = [0, 0];
  setHandler(defineSignal('fire'), () => void asked++);
  setHandler(defineQuery('done'), () => done);
  let isOver = false;
  setHandler(defineSignal('end'), () => {
    isOver = true;
  });
  for (; ; done++) {
    await condition(() => asked > done || isOver);
    if (isOver) return;
    await call('POST');
    await call('GET');
  }
}

export const bareRun = (): Promise<void> => ordinary.call('POST');
