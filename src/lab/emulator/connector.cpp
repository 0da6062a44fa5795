#include "lab/emulator/connector.hpp"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

namespace warmroute::emulator {
namespace {

constexpr std::string_view gpu_medium = "GPU";
constexpr std::string_view cpu_medium = "CPU";

}  // namespace

Connector::Connector(const Settings& settings, std::shared_ptr<Publisher> publisher)
    : page_tokens_(settings.engine.page_tokens),
      cpu_pages_(settings.cpu_cache_tokens / page_tokens_),
      publisher_(std::move(publisher)),
      batch_(page_tokens_) {
  if (cpu_pages_ > 0) cpu_.emplace(cpu_pages_ * page_tokens_, page_tokens_, publisher_ ? &cpu_evictions_ : nullptr);
}

void Connector::add(sim::JobId job, Sequence sequence) { sequences_.emplace(job, std::move(sequence)); }

void Connector::cleared() {
  if (cpu_) cpu_.emplace(cpu_pages_ * page_tokens_, page_tokens_, publisher_ ? &cpu_evictions_ : nullptr);
  // One says it all, however many resets an idle replica gets.
  if (publisher_) {
    batch_.take();
    batch_.add_cleared();
  }
}

std::uint32_t Connector::loadable_tokens(sim::JobId job) const {
  return cpu_ ? cpu_->cached_tokens(sequences_.at(job).pages) : 0;
}

void Connector::stored(sim::JobId job, std::uint32_t begin, std::uint32_t end) {
  if (publisher_) batch_.add_stored(sequences_.at(job), begin / page_tokens_, end / page_tokens_, gpu_medium);
}

void Connector::evicted(Hash page) {
  if (publisher_) batch_.add_removed(page, gpu_medium);
}

void Connector::CpuEvictions::evicted(Hash page) { batch->add_removed(page, cpu_medium); }

// The CPU tier gets a copy of every whole page, or of as many leading ones as it can hold.
void Connector::stopped(sim::JobId job, std::uint32_t computed_tokens) {
  if (!cpu_) return;
  const Sequence& sequence = sequences_.at(job);
  const auto pages =
      std::span(sequence.pages).first(std::min<std::uint64_t>(computed_tokens / page_tokens_, cpu_pages_));
  const auto hold = cpu_->acquire(pages);
  if (!hold) return;
  cpu_->publish(*hold, computed_tokens);
  cpu_->release(*hold);
  if (publisher_) batch_.add_stored(sequence, hold->found_tokens / page_tokens_, pages.size(), cpu_medium);
}

void Connector::step_ended() {
  if (!batch_.empty()) publisher_->publish(batch_.take());
}

}  // namespace warmroute::emulator
