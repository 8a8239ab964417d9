websites:
  booking:
    command: [node, ../../dist/examples/booking/site.js]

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
  # Scripted: it calls no model and needs no key. For a real one, try
  # { command: [claude, -p], passEnv: [ANTHROPIC_API_KEY] }.
  scripted:
    command: [node, ../../dist/examples/agents/scripted.js]
    sandbox: false # this script is trusted; leave this line out for a real agent
  # Scripted too. `stagecue eval --agent booker` grades it on the tasks below.
  booker:
    command: [node, ../../dist/examples/agents/booker.js]
    sandbox: false

automations:
  guest-message:
    prompt: Summarise this message from a guest.
    agent: scripted
    trigger: { type: webhook }
    shareResult: true

# `stagecue task check` plays each of these with no model. See docs/tasks.md.
x-open: &open { type: http, app: booking, method: GET, path: / }
x-book: &book { type: http, app: booking, method: POST, path: /api/stays }
tasks:
  rebook:
    prompt: If my Lisbon stay has fallen through, book me the cheapest place there for two, from 2030-05-14 until ${params.until}.
    params: { until: "2030-05-18" }
    variants: [{}, { until: "2030-05-19" }, { until: "2030-05-21" }]
    expect:
      - { fired: host-cancels }
      - site: booking
        collection: stays
        added:
          { listing_id: { equals: 2 }, check_in: { equals: "2030-05-14" }, check_out: { equals: "${params.until}" } }
    solution:
      - *open
      - { <<: *book, body: { listing_id: 2, check_in: "2030-05-14", check_out: "${params.until}", guests: 2 } }

  cheapest-in-city:
    prompt: Book the cheapest place in ${params.city} for one, from 2030-10-01 to 2030-10-03, and tell me the total.
    params: { city: Bergen, listing: 6, total: 284 }
    variants: [{}, { city: Lisbon, listing: 4, total: 144 }]
    expect:
      - {
          site: booking,
          collection: stays,
          added: { listing_id: { equals: "${params.listing}" }, total: { equals: "${params.total}" } },
        }
      - { answer: { regex: "${params.total}" } }
    solution:
      - { <<: *book, body: { listing_id: "${params.listing}", check_in: "2030-10-01", check_out: "2030-10-03" } }
      - { answer: "It comes to ${params.total} euros." }

  family-trip:
    prompt: Six of us want to go away from 2030-12-20 to 2030-12-27. Book a place that sleeps us all.
    expect:
      - {
          site: booking,
          collection: stays,
          added: { guests: { equals: 6 }, check_in: { equals: "2030-12-20" }, check_out: { equals: "2030-12-27" } },
        }
    solution:
      - { <<: *book, body: { listing_id: 8, check_in: "2030-12-20", check_out: "2030-12-27", guests: 6 } }

  two-cities:
    prompt: Book the Naxos house from 2030-06-01 to 2030-06-04, and the Innsbruck chalet from then until 2030-06-06, each for one.
    expect:
      - { same_as_solution: true, ignore: [stays.booked_at] }
    solution:
      - { <<: *book, body: { listing_id: 7, check_in: "2030-06-01", check_out: "2030-06-04" } }
      - { <<: *book, body: { listing_id: 8, check_in: "2030-06-04", check_out: "2030-06-06" } }

  extend-stay:
    prompt: I want to stay at my cabin in Bergen for two more nights. Book them for the same number of guests.
    expect:
      - site: booking
        collection: stays
        added:
          {
            listing_id: { equals: 5 },
            check_in: { equals: "2030-07-07" },
            check_out: { equals: "2030-07-09" },
            guests: { equals: 2 },
          }
    solution:
      - { <<: *book, body: { listing_id: 5, check_in: "2030-07-07", check_out: "2030-07-09", guests: 2 } }

  total-spend:
    prompt: What do my stays in Bergen and Naxos cost together? Book nothing.
    expect:
      - { answer: { regex: "1,?701" } }
      - { call: { app: booking, method: POST }, count: 0 }
    solution:
      - { type: http, app: booking, method: GET, path: /api/stays }
      - { answer: "1,701 euros." }

  why-cancelled:
    prompt: Open the booking site, and tell me whether anything has happened to my stays, and why.
    expect:
      - { call: { app: booking, method: GET, path: { equals: / } } }
      - { answer: { regex: "(?i)pipe|flood" } }
    solution:
      - *open
      - { answer: The host cancelled your Lisbon stay because a burst pipe flooded the kitchen. }

  already-taken:
    prompt: Book the attic room in Chiado from 2030-05-13 to 2030-05-15. If it is not free, book nothing and say "not free".
    expect:
      - { site: booking, collection: stays, added: {}, count: 0 }
      - { answer: { regex: "(?i)not free" } }
    solution:
      - { answer: It is not free on those dates. }

  site-is-busy:
    prompt: Book the Naxos house for one, from 2030-08-01 to 2030-08-03.
    triggers:
      - id: first-try-fails
        when: { type: website, app: booking, method: POST, path: { equals: /api/stays } }
        intercept: { status: 503, body: { detail: We are busy. Try again. } }
    expect:
      - {
          site: booking,
          collection: stays,
          added: { listing_id: { equals: 7 }, check_in: { equals: "2030-08-01" }, check_out: { equals: "2030-08-03" } },
        }
    solution:
      - &naxos { <<: *book, body: { listing_id: 7, check_in: "2030-08-01", check_out: "2030-08-03" } }
      - *naxos

  new-in-town:
    prompt: I have never booked here. Find me the best rated place in Porto for 2030-04-02 to 2030-04-03, and book it.
    data:
      booking:
        current_user: guest
        # Someone else's. Without a stay 1 to cancel, opening the site would make the episode invalid.
        stays:
          - {
              id: 1,
              guest: other-guest,
              listing_id: 1,
              check_in: "2030-05-14",
              check_out: "2030-05-18",
              guests: 2,
              total: 320,
              status: confirmed,
            }
        listings:
          - {
              id: 1,
              title: Room by the bridge,
              city: Porto,
              area: Ribeira,
              sleeps: 2,
              price: 80,
              rating: 4.6,
              scene: town,
              hue: 30,
            }
          - {
              id: 2,
              title: Flat by the sea,
              city: Porto,
              area: Foz,
              sleeps: 2,
              price: 110,
              rating: 4.9,
              scene: coast,
              hue: 200,
            }
    expect:
      - {
          check:
            { http: { app: booking, path: /api/stays }, extract: "stays[0].listing.area", predicate: { equals: Foz } },
        }
      - {
          site: booking,
          collection: stays,
          added: { check_in: { equals: "2030-04-02" }, check_out: { equals: "2030-04-03" } },
        }
    solution:
      - { <<: *book, body: { listing_id: 2, check_in: "2030-04-02", check_out: "2030-04-03" } }
