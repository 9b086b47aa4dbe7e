#include "distributed/mpi/messages.h"

#include "core/error.h"
#include "distributed/mpi/buffers.h"

namespace rushlight::distributed::mpi {
namespace {

// Each takes two of MPI's tags. MPI itself refuses those above its own bound, which is in the millions.
constexpr int kLargestTag = 1 << 29;

class Message : public Task {
 public:
  Message(const char* name, std::shared_ptr<Channel> channel, const Tensor& tensor, int tag)
      : Task(name, std::move(channel), tensor.numel() * tensor.itemsize()),
        dtype_(tensor.dtype()),
        numel_(tensor.numel()),
        tag_(tag) {
    check<ErrorKind::Value>(tag >= 0 && tag <= kLargestTag, "a tag must be from 0 to ", kLargestTag, ", but got ", tag);
  }

  /// A message may be posted long before it is needed.
  std::optional<Seconds> timeout() const final { return is_awaited() ? Task::timeout() : std::nullopt; }

 protected:
  struct Envelope {
    int64_t numel;
    int64_t sequence;
    int source;
    DType dtype;
  };

  int envelope_tag() const { return kFirstUserTag + 2 * tag_; }
  int contents_tag() const { return envelope_tag() + 1; }
  Bytes envelope_bytes() { return std::as_writable_bytes(std::span(&envelope_, 1)); }

  DType dtype_;
  int64_t numel_;
  int tag_;
  Envelope envelope_{};
  Buffers buffers_;
  Bytes contents_;

 private:
  void conclude(const std::string& /*failure*/) final {
    if (requests().empty()) buffers_ = {};
  }
};

class Send final : public Message {
 public:
  Send(std::shared_ptr<Channel> channel, const Tensor& tensor, int destination, int tag)
      : Message("send", std::move(channel), tensor, tag), destination_(destination) {
    contents_ = buffers_.read(tensor);
  }

  bool advance() override {
    if (std::exchange(is_posted_, true)) return true;
    envelope_ = {numel_, channel().sent[{destination_, tag_}]++, channel().rank, dtype_};
    send(envelope_bytes(), destination_, envelope_tag());
    send(contents_, destination_, contents_tag());
    return false;
  }

 private:
  int destination_;
  bool is_posted_ = false;
};

class Receive final : public Message {
 public:
  Receive(std::shared_ptr<Channel> channel, const Tensor& tensor, std::optional<int> source, int tag)
      : Message("recv", std::move(channel), tensor, tag), source_(source) {
    contents_ = buffers_.write(tensor);
  }

  bool advance() override {
    if (stage_ == Stage::New) {
      stage_ = Stage::Envelope;
      receive(envelope_bytes(), source_, envelope_tag());
      return false;
    }
    const bool fits = envelope_.dtype == dtype_ && envelope_.numel == numel_;
    if (stage_ == Stage::Envelope) {
      // Envelopes are matched in order, but may be noticed out of it. Contents go to whoever asks first.
      int64_t& next = channel().received[{envelope_.source, tag_}];
      if (envelope_.sequence != next) {
        check(Clock::now() - waiting_since() < channel().timeout, "timed out behind an earlier message");
        return false;
      }
      ++next;
      stage_ = Stage::Contents;
      // What does not fit is still taken, so that the sender goes on and later messages stay in step.
      const Bytes target = fits ? contents_ : buffers_.scratch(envelope_.numel * itemsize(envelope_.dtype));
      receive(target, envelope_.source, contents_tag(), false);
      return false;
    }
    check(fits, "rank ", channel().members[envelope_.source], " sent ", envelope_.numel, " elements of ",
          envelope_.dtype, ", but the tensor here has ", numel_, " of ", dtype_);
    buffers_.finish();
    return true;
  }

  AtExit at_exit() const override { return stage_ == Stage::Contents ? AtExit::Finishes : AtExit::IsDropped; }

  int source() const override {
    check(is_completed() && stage_ == Stage::Contents, "the message has not arrived, so its source is unknown");
    return envelope_.source;
  }

 private:
  enum class Stage : uint8_t { New, Envelope, Contents };

  std::optional<int> source_;
  Stage stage_ = Stage::New;
};

}  // namespace

std::shared_ptr<Task> make_send(std::shared_ptr<Channel> channel, const Tensor& tensor, int destination, int tag) {
  return std::make_shared<Send>(std::move(channel), tensor, destination, tag);
}

std::shared_ptr<Task> make_receive(std::shared_ptr<Channel> channel, const Tensor& tensor, std::optional<int> source,
                                   int tag) {
  return std::make_shared<Receive>(std::move(channel), tensor, source, tag);
}

}  // namespace rushlight::distributed::mpi
