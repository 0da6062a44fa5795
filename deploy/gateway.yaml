# yaml-language-server: $schema=/usr/share/warmroute/settings.schema.json
# Saving this file reloads a running gateway. `warmroute check FILE` finds mistakes first, and
# `warmroute describe settings` lists every key.
version: 2

# 0.0.0.0:8080 serves other machines too.
listen: 127.0.0.1:8080

pools:
  - name: chat
    # Your engines: vLLM, SGLang or llama.cpp.
    backends:
      - http://127.0.0.1:8000
      - http://127.0.0.1:8001
    # If they want a key, name its variable. The service reads variables from /etc/warmroute/environment.
    # api_key_env: ENGINE_KEY  # clients must send it too, unless they are tenants

# Keeps what is known of the caches, tenants' use, stored responses and drains across restarts.
# state_file: /var/lib/warmroute/state
