#pragma once

#include <boost/asio/detail/reactor.hpp>
#include <boost/asio/detail/reactor_op.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/system/system_error.hpp>
#include <memory>

// For socket.cpp alone. Asio's own async_wait calls epoll_ctl each time, so this uses its reactor directly.
namespace warmroute::net {

// A descriptor in a loop's reactor. It does not own the descriptor.
class Readiness {
 public:
  using Reactor = boost::asio::detail::reactor;

  // One wait at a time, which keeps its owner alive and then calls one of its members. It may do so needlessly.
  template <class Owner>
  class Wait : public boost::asio::detail::reactor_op {
   public:
    explicit Wait(void (Owner::*on_ready)()) : reactor_op({}, perform, complete), on_ready_(on_ready) {}

    [[nodiscard]] bool is_pending() const { return owner_ != nullptr; }

   private:
    friend class Readiness;

    // The reactor then takes the socket for empty until its next event.
    static status perform(reactor_op* /*wait*/) { return done_and_exhausted; }

    static void complete(void* scheduler, boost::asio::detail::operation* base,
                         const boost::system::error_code& /*error*/, std::size_t /*bytes*/) {
      auto& wait = *static_cast<Wait*>(base);
      const std::shared_ptr<Owner> owner = std::move(wait.owner_);
      if (scheduler != nullptr) (*owner.*wait.on_ready_)();  // a loop that is torn down passes none
    }

    void (Owner::*on_ready_)();
    std::shared_ptr<Owner> owner_;
  };

  Readiness(boost::asio::io_context& context, int descriptor)
      : reactor_(boost::asio::use_service<Reactor>(context)), descriptor_(descriptor) {
    reactor_.init_task();
    if (const int error = reactor_.register_descriptor(descriptor_, data_); error != 0) {
      close();
      throw boost::system::system_error(error, boost::system::system_category());
    }
  }

  // Once a read has emptied the socket, the next event is worth waiting for. Otherwise the kernel is asked afresh.
  template <class Owner>
  void wait_to_read(Wait<Owner>& wait, std::shared_ptr<Owner> owner, bool is_empty) {
    wait.owner_ = std::move(owner);
    reactor_.start_op(Reactor::read_op, descriptor_, data_, &wait, false, is_empty);
  }

  template <class Owner>
  void wait_to_write(Wait<Owner>& wait, std::shared_ptr<Owner> owner) {
    wait.owner_ = std::move(owner);
    reactor_.start_op(Reactor::write_op, descriptor_, data_, &wait, false, false);
  }

  // Both end the waits.
  void cancel() { reactor_.cancel_ops(descriptor_, data_); }
  void close() {
    reactor_.deregister_descriptor(descriptor_, data_, false);
    reactor_.cleanup_descriptor_data(data_);
  }

 private:
  Reactor& reactor_;
  int descriptor_;
  Reactor::per_descriptor_data data_ = nullptr;
};

}  // namespace warmroute::net
