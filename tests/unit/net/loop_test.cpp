#include <gtest/gtest.h>

#include <future>
#include <stdexcept>

#include "net/aside.hpp"

namespace warmroute::net {
namespace {

Task<> wait_aside(std::shared_future<int> number, std::promise<int> result) {
  const auto work = [&number] { return number.get(); };
  try {
    const int value = co_await Aside(work);
    result.set_value(value);
  } catch (const std::runtime_error&) {
    result.set_value(-1);
  }
}

TEST(Aside, TheLoopGoesOnMeanwhileAndGetsTheResultOrTheFailure) {
  for (const bool fails : {false, true}) {
    Loop loop("test");
    std::promise<int> number;
    std::promise<int> result;
    auto future = result.get_future();
    loop.spawn(wait_aside(number.get_future().share(), std::move(result)));
    loop.post(
        [&] { fails ? number.set_exception(std::make_exception_ptr(std::runtime_error("no"))) : number.set_value(7); });
    EXPECT_EQ(future.get(), fails ? -1 : 7);
    loop.stop();
  }
}

Task<> hold_for_ever(std::shared_ptr<int> held, std::promise<void> started) {
  started.set_value();
  co_await sleep_for(1h);
  ++*held;
}

TEST(Loop, ItsEndDestroysTheTasksThatWait) {
  const auto held = std::make_shared<int>(0);
  {
    Loop loop("test");
    std::promise<void> started;
    const auto future = started.get_future();
    loop.spawn(hold_for_ever(held, std::move(started)));
    future.wait();
    EXPECT_EQ(held.use_count(), 2);
  }
  EXPECT_EQ(held.use_count(), 1);
  EXPECT_EQ(*held, 0);
}

}  // namespace
}  // namespace warmroute::net
