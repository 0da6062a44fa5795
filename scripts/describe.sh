#!/usr/bin/env bash
# Renews the files that are generated from the settings' declaration. The tests fail while they are out of date.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./run build
build/warmroute describe settings >docs/reference/settings-reference.md
build/warmroute describe schema >deploy/settings.schema.json
