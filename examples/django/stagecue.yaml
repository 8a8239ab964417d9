# Django's admin, as `startproject` makes it, with a copy for each rollout. Run it with `npm run example:django`.
websites:
  office:
    command: [python, manage.py, runserver, --noreload, "127.0.0.1:{port}"]
    perRollout: { copy: ./office, pool: 4 }
    domains: [office.example.com] # for an agent that uses the gateway as its proxy
    state: { sqlite: db.sqlite3, ignore: [django_session, django_admin_log, auth_user.last_login] }
    identities:
      editor:
        login:
          path: /admin/login/
          form: { username: editor, password: "${EDITOR_PASSWORD:-editor-example}" }

triggers:
  # The agent's page has been rendered by now, so it shows the address from before this edit.
  - id: editor-corrects-address
    when: { type: website, app: office, method: GET, path: { equals: /admin/auth/user/3/change/ } }
    barrier: { at: provoking_call }
    actions:
      - type: http
        app: office
        as: editor
        method: POST
        path: /admin/auth/user/3/change/
        form_from: /admin/auth/user/3/change/
        form: { email: corrected@example.com }
        expect: { status: 302, location: { equals: /admin/auth/user/ } }
