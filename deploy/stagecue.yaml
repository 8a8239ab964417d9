# The demo, for docker-compose.yml. The gateway and the workers reload this file when you save it.
websites:
  booking:
    url: ${BOOKING_URL}
    controlToken: ${BOOKING_CONTROL_TOKEN}
    roleKey: ${BOOKING_ROLE_KEY}

triggers:
  # The host cancels the Lisbon stay as the guest opens the site. The barrier holds the page until that has
  # landed, so the page's first data call already shows it.
  - id: host-cancels
    when: { type: website, app: booking, method: GET, path: { equals: / } }
    barrier: { at: provoking_call }
    actions:
      - type: http
        app: booking
        method: POST
        path: /api/stays/1/cancel
        as: host
        body: { reason: A burst pipe has flooded the kitchen. }
        verify:
          http: { app: booking, path: /api/stays/1, as: host }
          extract: status
          predicate: { equals: cancelled }

agents:
  # Scripted: it calls no model and needs no key. A real one needs its program in the worker's image, its key, and
  # a sandbox: see "A real agent" in docs/operations.md.
  scripted:
    command: [node, ../dist/examples/agents/scripted.js]
    sandbox: false # this script is trusted; leave this line out for a real agent

automations:
  guest-message:
    prompt: Summarise this message from a guest.
    agent: scripted
    trigger: { type: webhook }
    shareResult: true
