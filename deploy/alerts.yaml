# Prometheus alert rules for warmroute. They expect its admin port to be scraped under the job name "warmroute".
groups:
  - name: warmroute-availability
    rules:
      - alert: WarmrouteDown
        expr: up{job="warmroute"} == 0 or absent(up{job="warmroute"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape warmroute
          description: Check that it runs, that the job is named warmroute, and that the job sends the admin token.

      - alert: WarmroutePoolDown
        expr: max by (instance, pool) (warmroute_replica_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} has no usable replica
          description: Run "warmroute status" to see how each replica's probes fail.

      - alert: WarmrouteReplicaDown
        expr: warmroute_replica_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.replica }} is down or ejected
          description: Its traffic goes to the others, whose caches must now hold more. Read the engine's log.

      - alert: WarmrouteReplicaFailing
        expr: |
          sum by (pool, replica) (rate(warmroute_requests_total{outcome=~"errored|broken|unreachable"}[5m]))
            / sum by (pool, replica) (rate(warmroute_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.replica }} fails {{ $value | humanizePercentage }} of its requests
          description: Retries may be hiding this from clients. Read the engine's log, or run "warmroute drain".

      - alert: WarmrouteFailingClients
        expr: |
          sum by (instance, code) (
            rate(warmroute_errors_total{code=~"overloaded|no_replica|replica_failed|replica_timeout"}[5m])
          ) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Clients get {{ $value | humanize }} errors a second with the code {{ $labels.code }}
          description: For overloaded, add replicas or raise the limits. For the others, run "warmroute status".

      - alert: WarmroutePastItsKnee
        expr: max by (pool, short_of) (avg_over_time(warmroute_overloaded[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} is past its knee, short of {{ $labels.short_of }}
          description: >-
            {{ with printf "sum(warmroute_queued_requests{pool='%s'})" $labels.pool | query }}{{ . | first | value }}{{ end }}
            requests wait, the longest for
            {{ with printf "max(warmroute_longest_wait_seconds{pool='%s'})" $labels.pool | query }}{{ . | first | value | humanizeDuration }}{{ end }}.
            {{ with printf "max(warmroute_wanted_replicas{pool='%s'})" $labels.pool | query }}{{ . | first | value }}{{ end }}
            replicas would end it.

      - alert: WarmrouteQueueSlow
        expr: histogram_quantile(0.9, sum by (pool, le) (rate(warmroute_queue_time_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the requests to {{ $labels.pool }} wait {{ $value | humanizeDuration }} or more
          description: Run "warmroute status" to see what is short. Add replicas, or raise max_in_flight if the engines have room.

      - alert: WarmrouteWarning
        # Routing learns without an engine's metrics, and a failed probe has its own alert.
        expr: warmroute_warning{code!~"no_engine_metrics|no_embeddings_model|probe_failed"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The gateway warns of {{ $labels.code }}
          description: Run "warmroute status" for the cause and the flag that fixes it.

  # Each is a share of all prompt tokens, and is silent below 100 of them a second.
  - name: warmroute-cache
    rules:
      - alert: WarmrouteCacheTooSmall
        expr: |
          (sum by (pool) (rate(warmroute_estimated_resized_cached_tokens_total{scale="2"}[15m]))
            - sum by (pool) (rate(warmroute_estimated_resized_cached_tokens_total{scale="1"}[15m])))
            / (sum by (pool) (rate(warmroute_estimated_prompt_tokens_total[15m])) > 100) > 0.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pool {{ $labels.pool }} would hit {{ $value | humanizePercentage }} more of its prompt tokens with twice the cache
          description: Add replicas or KV memory. The dashboard estimates the hit rate of a larger cache.

      - alert: WarmrouteSpillingForLoad
        expr: |
          sum by (pool) (rate(warmroute_missed_tokens_total{cause="spilled"}[15m]))
            / (sum by (pool) (rate(warmroute_checked_tokens_total[15m])) > 100) > 0.2
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pool {{ $labels.pool }} recomputes {{ $value | humanizePercentage }} of its prompt tokens elsewhere
          description: The replicas that hold them are too busy, so add replicas; or the policy is not auto.

      - alert: WarmrouteUnexplainedMisses
        expr: |
          sum by (pool) (rate(warmroute_missed_tokens_total{cause="unexplained"}[15m]))
            / (sum by (pool) (rate(warmroute_checked_tokens_total[15m])) > 100) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} misses {{ $value | humanizePercentage }} of its prompt tokens unexpectedly
          description: Run "warmroute status". Caching or its reports may be off, or others may use the replicas.
