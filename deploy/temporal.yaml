# The server's defaults put a 50 ms step under every task, and 1 s under timers and continue-as-new.
history.transferProcessorMaxPollRPS:
  - value: 2000
history.timerProcessorMaxPollRPS:
  - value: 2000
history.timerProcessorMaxTimeShift:
  - value: 10ms
history.workflowIdReuseMinimalInterval:
  - value: 0s
