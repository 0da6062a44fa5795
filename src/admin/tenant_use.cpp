#include "admin/tenant_use.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "admin/json.hpp"

namespace warmroute::admin {
namespace {

constexpr double seconds_per_hour = 3600;

PoolUse pool_use(const config::Pool& pool, const core::TenantUse& use, double gpu_seconds_saved) {
  PoolUse result{.pool = pool.name, .use = use, .gpu_seconds_saved = gpu_seconds_saved};
  if (use.replies_with_cached_count > 0) result.hit_rate = observe::ratio(use.cached_tokens, use.prompt_tokens);
  // It takes both a count of hits and a prefill rate.
  result.saving_is_known =
      gpu_seconds_saved > 0 || (use.cached_tokens == 0 && (use.requests == 0 || use.replies_with_cached_count > 0));
  if (result.saving_is_known && pool.costs.gpu_hour_price > 0) {
    result.money_saved = result.gpu_seconds_saved / seconds_per_hour * pool.costs.gpu_hour_price;
  }
  return result;
}

Json terms_json(const config::Tenant& tenant) {
  return {{"class", config::tenant_class_names.at(static_cast<std::size_t>(tenant.service_class))},
          {"model_units", tenant.model_units},
          {"max_model_units", tenant.max_model_units > 0 ? Json(tenant.max_model_units) : Json()}};
}

Json use_json(const PoolUse& pool) {
  return {{"pool", pool.pool},
          {"used_model_units", pool.use.units},
          {"weighted_tokens", std::llround(pool.use.weighted_tokens)},
          {"requests", pool.use.requests},
          {"refused_requests", pool.use.refused},
          {"queued", pool.use.queued},
          {"prompt_tokens", pool.use.prompt_tokens},
          {"cached_tokens", pool.use.cached_tokens},
          {"output_tokens", pool.use.output_tokens},
          {"hit_rate", or_null(pool.hit_rate)},
          {"gpu_seconds_saved", pool.saving_is_known ? Json(pool.gpu_seconds_saved) : Json()},
          {"money_saved", or_null(pool.money_saved)}};
}

// Spreadsheets run a cell that begins like a formula, even in quotes, unless an apostrophe comes first.
std::string csv_text(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string csv_cell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return csv_text(value.get_ref<const std::string&>());
  return value.is_number_float() ? fmt::format("{:.6f}", value.get<double>()) : value.dump();
}

// `tenant` is null once the settings have dropped it.
Json csv_row(const std::string& name, const config::Tenant* tenant, const PoolUse& pool) {
  Json row{{"tenant", name}};
  const Json terms = terms_json(tenant == nullptr ? config::Tenant() : *tenant);
  for (const auto& term : terms.items()) row[term.key()] = tenant == nullptr ? Json() : term.value();
  row.update(use_json(pool));
  return row;
}

bool is_date(const std::string& text) {
  constexpr std::string_view form = "0000-00-00";
  const auto fits = [](char given, char wanted) { return wanted == '-' ? given == '-' : given >= '0' && given <= '9'; };
  if (!std::ranges::equal(text, form, fits)) return false;
  return (std::chrono::year(std::stoi(text)) / std::stoi(text.substr(5)) / std::stoi(text.substr(8))).ok();
}

Json weight_json(std::optional<double> measured, double assumed) {
  return {{"weight", measured.value_or(assumed)}, {"source", measured ? "measured" : "assumed"}};
}

}  // namespace

std::vector<TenantReport> tenant_reports(const runtime::Runtime& runtime, const runtime::Snapshot& snapshot) {
  const config::Settings& settings = *snapshot.settings;
  std::vector<TenantReport> reports;
  reports.reserve(settings.tenants.size());
  for (const config::Tenant& tenant : settings.tenants) {
    TenantReport report{.tenant = &tenant, .capped_requests = runtime.tenant_caps().refusals(tenant.id())};
    // The pools of the settings come first in the directory.
    for (std::size_t index = 0; index < settings.pools.size(); ++index) {
      const auto use = pool::use_of(*snapshot.directory.pools()[index], tenant.id());
      report.pools.push_back(pool_use(settings.pools[index], use,
                                      use.replica_seconds_saved * settings.pools[index].costs.gpus_per_replica));
    }
    reports.push_back(std::move(report));
  }
  return reports;
}

Json tenants_json(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  Json list = Json::array();
  for (const TenantReport& report : tenant_reports(runtime, *snapshot)) {
    Json tenant{{"name", report.tenant->name}};
    tenant.update(terms_json(*report.tenant));
    tenant["capped_requests"] = report.capped_requests;
    Json& pools = tenant["pools"] = Json::array();
    for (const PoolUse& pool : report.pools) pools.push_back(use_json(pool));
    list.push_back(std::move(tenant));
  }
  return list;
}

Json model_units_json(const core::PoolUnits& units) {
  return {{"capacity", or_null(units.capacity)},
          {"used", units.used},
          {"sold", units.sold},
          {"cached_token", weight_json(units.weights.cached, core::Weights::assumed_cached)},
          {"output_token", weight_json(units.weights.output, core::Weights::assumed_output)}};
}

// A misspelt name must not pass for "all days" on a bill.
Result<Days> days_in(const Query& query) {
  Days days;
  for (const auto& [name, value] : query) {
    if ((name != "from" && name != "to") || !is_date(value)) {
      return Error{"Give from and to as days of the calendar in UTC, both included: ?from=2026-01-01&to=2026-01-31"};
    }
    (name == "from" ? days.first : days.last) = value;
  }
  if (days.first > days.last) return Error{"The day in from is after that in to; swap them."};
  return days;
}

std::string tenants_csv(const runtime::Runtime& runtime, runtime::UseBook& book, const Days& days) {
  std::string text;
  const auto add_line = [&text](const Json& row, bool heading) {
    const char* separator = "";
    for (const auto& cell : row.items()) {
      text.append(std::exchange(separator, ",")).append(heading ? cell.key() : csv_cell(cell.value()));
    }
    text += "\r\n";
  };
  add_line(csv_row("", nullptr, {}), /*heading=*/true);
  book.collect();
  auto totals = book.totals(days.first, days.last);
  const auto snapshot = runtime.snapshot();
  const config::Settings& settings = *snapshot->settings;
  const auto add_row = [&](const std::string& name, const std::string& pool_name,
                           const runtime::UseBook::Total& total) {
    const auto tenant = std::ranges::find(settings.tenants, name, &config::Tenant::name);
    const auto pool = std::ranges::find(settings.pools, pool_name, &config::Pool::name);
    const config::Pool gone{.name = pool_name};
    const PoolUse use = pool_use(pool == settings.pools.end() ? gone : *pool, total.use, total.gpu_seconds_saved);
    add_line(csv_row(name, tenant == settings.tenants.end() ? nullptr : &*tenant, use), /*heading=*/false);
  };
  for (const TenantReport& report : tenant_reports(runtime, *snapshot)) {
    for (const PoolUse& now : report.pools) {
      const auto kept = totals.extract({report.tenant->name, now.pool});
      auto total = kept ? kept.mapped() : runtime::UseBook::Total();
      total.use.units = now.use.units;
      total.use.queued = now.use.queued;
      add_row(report.tenant->name, now.pool, total);
    }
  }
  for (const auto& [names, total] : totals) add_row(names.first, names.second, total);
  return text;
}

}  // namespace warmroute::admin
