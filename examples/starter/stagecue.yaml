# `stagecue up` reloads this file when you save it. `stagecue validate` checks it.
websites:
  shop:
    command: [node, site/site.mjs] # or, for a site that runs already: url: http://127.0.0.1:8000

servers:
  shop: { website: shop } # offers the site's tools at the gateway's /mcp

triggers:
  # The carrier delays the kettle as the shop is opened. The barrier holds the page until that has landed.
  - id: kettle-is-late
    when: { type: website, app: shop, method: GET, path: { equals: / } }
    barrier: { at: provoking_call }
    actions:
      - { type: http, app: shop, method: POST, path: /api/orders/1/delay, as: carrier }

agents:
  scripted:
    command: [node, agent.mjs] # calls no model; a real one: [claude, -p]
    sandbox: false # this script is trusted; leave this line out for a real agent

automations:
  # `stagecue up` prints a curl line that starts a run.
  triage:
    prompt: Say what this report is about.
    agent: scripted
    trigger: { type: webhook }
