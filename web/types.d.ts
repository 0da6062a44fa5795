// The parts of the admin port's JSON that the dashboard reads.

declare const Chart: typeof import("chart.js").Chart;

type Maybe = number | null;
type Cause = "new" | "evicted" | "spilled" | "unexplained";

interface Times { count: number; sum_seconds: number; p50_seconds?: Maybe; p99_seconds?: Maybe }

interface Figures {
  measured: {
    prompt_tokens: number;
    checked_tokens: number;
    cached_tokens: number;
    warming_tokens: number;
    hit_rate: Maybe;
    missed_tokens: Record<Cause, number>;
    gpu_seconds_saved: Maybe;
    gpu_hours_saved_per_day: Maybe;
    money_saved_per_day: Maybe;
    time_to_first_token: Times;
  };
  estimated: {
    prompt_tokens: number;
    available_rate: Maybe;
    chosen_rate: Maybe;
    random_hit_rate: Maybe;
    hit_rate_by_cache_size: Record<string, Maybe>;
    gpu_seconds_saved_over_random: Maybe;
    money_saved_over_random_per_day: Maybe;
    peak_kv_saved_tokens: number;
    peak_kv_saved_bytes: Maybe;
  };
}

interface Replica extends Figures {
  name: string;
  url: string;
  state: string;
  last_ejection: { cause: string } | null;
  membership: string;
  role: string;
  models: string[];
  in_flight: number;
  requests: number;
  failures: number;
  cache_capacity: { tokens: number; source: string } | null;
}

interface Prefix {
  id: string;
  estimated_tokens: number;
  requests: number;
  requests_per_second: number;
  hit_rate: Maybe;
  replicas: Record<string, number>;
}

interface RoleLoad { replicas: number; in_flight: number; queued_prefill_seconds: Maybe; memory_share: Maybe }
interface Split { prefill: RoleLoad; decode: RoleLoad; split_requests: number; wanted_prefill_share: Maybe }

interface Pool extends Figures {
  name: string;
  policy: string;
  queued: number;
  wanted_replicas: number;
  overload: { short_of: "cache" | "compute" | null; longest_wait_seconds: number; slo_refusals: number };
  split: Split | null;
  advice: { message: string }[];
  model_units: { capacity: Maybe; used: number; sold: number };
  top_prefixes: Prefix[];
  replicas: Replica[];
}

interface TenantUse {
  pool: string;
  used_model_units: number;
  requests: number;
  refused_requests: number;
  queued: number;
  prompt_tokens: number;
  cached_tokens: number;
  hit_rate: Maybe;
  gpu_seconds_saved: Maybe;
  money_saved: Maybe;
}

interface Tenant { name: string; class: string; model_units: number; max_model_units: Maybe; capped_requests: number; pools: TenantUse[] }
interface Version {
  name: string;
  weight: number;
  conversations: number;
  requests: number;
  errors: number;
  first_token_p50_seconds: Maybe;
  first_token_p95_seconds: Maybe;
  duration_p50_seconds: Maybe;
  hit_rate: Maybe;
  hit_rate_is_estimated: boolean;
}

interface Alias { name: string; versions: Version[] }
interface Warning { code: string; pool: string | null; replica: string | null; message: string }
interface Status { version: string; ready: boolean; base_url: string; pools: Pool[]; tenants: Tenant[]; aliases: Alias[]; warnings: Warning[] }

interface Step {
  age_seconds: number;
  duration_seconds: number;
  policies: string[];
  measured: { requests: number; prompt_tokens: number; checked_tokens: number; cached_tokens: number; time_to_first_token: Times };
  estimated: { prompt_tokens: number; available_tokens: number; random_cached_tokens: number };
}

interface Routed {
  id: string;
  age_seconds: number;
  model: string;
  pool: string | null;
  replica: string | null;
  prefill_replica: string | null;
  reason: string | null;
  status: Maybe;
  error: { code: string; message: string } | null;
  earlier_attempts: { replica: string; outcome: string; status: Maybe; duration_seconds: number }[];
  outcome: string | null;
  waited_for: "cache" | "replica" | null;
  measured: { prompt_tokens: Maybe; cached_tokens: Maybe; wait_seconds: Maybe; first_token_seconds: Maybe; duration_seconds: Maybe };
  estimated: { cached_tokens: Maybe };
}

interface Candidate { replica: string | null; chosen: boolean; matched_tokens: number; in_flight: number; queued_tokens: number; cost: Maybe }
interface Explained extends Routed { candidate_count: Maybe; candidates: Candidate[] }
