// Sets up the sending end of a verbs connection: its socket, its queue pairs, and the keys of the peer's regions.
#pragma once
#include <deque>
#include <map>

#include "transport/net/fixed_reader.hpp"
#include "transport/net/outbound_connection.hpp"
#include "transport/net/verbs/handshake.hpp"
#include "transport/net/verbs/rail_group.hpp"

namespace tutti {

/// What connections to one peer have found out.
struct PathKnowledge {
  RailView view;
  RailPairs suspects;         ///< They have failed, though their ports seem to be up.
  RailPairs in_use;           ///< Empty while TCP carries the link.
  std::size_t primaries = 0;  ///< That both ranks have. Zero until the peer has answered.
  bool has_no_path = false;
};

class VerbsDialer final : private RailGroup::User {
 public:
  struct Path {
    std::size_t number;
    std::size_t rail;  ///< In the view.
    std::unique_ptr<QueuePair> pair;
    bool has_failed = false;
  };

  VerbsDialer(const NetContext& context, RailGroup& rails, const Dial& dial, PathKnowledge& knowledge);
  VerbsDialer(const VerbsDialer&) = delete;
  VerbsDialer& operator=(const VerbsDialer&) = delete;
  ~VerbsDialer() override;

  bool is_connected() const { return is_connected_; }
  bool has_ended() const { return connection_.has_ended(); }
  /// Before it is connected, those that it offers.
  std::vector<Path>& paths() { return paths_; }
  std::string devices() const;

  /// Null until the peer has answered. The first call asks it.
  const RemoteRegion* find(RegionId region);
  void tick() { connection_.tick(); }

 private:
  void on_port_down(std::size_t rail) override;
  void on_completion(std::size_t rail, const ibv_wc& completion) override;
  void on_socket_end(const Breakage& breakage);
  std::size_t adapter_of(const Path& path) const { return knowledge_.view.rails[path.rail].value(); }
  void handshake();
  void connect(const KeyReply& reply);
  void fail(Path& path, std::string cause, bool is_suspect);

  const NetContext& context_;
  RailGroup& rails_;
  PathKnowledge& knowledge_;
  std::function<void(Breakage)> on_break_;
  int id_;
  KeyRequest offer_;
  std::vector<Path> paths_;
  bool is_connected_ = false;

  std::map<RegionId, std::optional<RemoteRegion>> regions_;
  std::deque<RegionId> unanswered_;
  bool has_asked_ = false;  // About the first of them. With one at a time, the socket always has room.
  FixedReader<KeyReply> reader_;
  OutboundConnection connection_;
};

}  // namespace tutti
