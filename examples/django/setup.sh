#!/bin/sh
# Makes a stock Django project in ./office with Django's own commands: two staff users and a customer.
set -e
cd "$(dirname "$0")"
[ -d office ] && [ -d .venv ] && exit

python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check 'django~=5.2.0'
rm -rf office .draft
mkdir .draft
.venv/bin/django-admin startproject office .draft
manage() { .venv/bin/python .draft/manage.py "$@"; }
manage migrate --verbosity 0
staff() { DJANGO_SUPERUSER_PASSWORD=$2 manage createsuperuser --noinput --verbosity 0 --username "$1" --email "$1@example.com"; }
staff agent agent-example
staff editor "${EDITOR_PASSWORD:-editor-example}"
manage shell --verbosity 0 --command "User.objects.create_user('customer', 'mistyped@example.com', date_joined='2026-01-05T09:00Z')"
mv .draft office
