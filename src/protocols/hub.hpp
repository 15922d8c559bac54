// The staged protocol, with one more way to send. What several members need is written to the inbox of only one of
// them, their hub, and they all read it there. A slot still has one writer, who hears from all its readers.
#pragma once
#include "protocols/staged.hpp"

namespace tutti {

struct HubMesh : StagedMesh {
  Others hubs;                                   ///< To whom this member writes what all need.
  const std::byte* shared_inbox[kMaxPeers - 1];  ///< Where it finds what each other member has so written.
};

class HubProtocol : public StagedProtocol<UpTo<kMaxPeers>> {
 public:
  using Mesh = HubMesh;

  TUTTI_HD HubProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                       PdlTrigger trigger = {})
      : StagedProtocol(context, mesh, slot, state, trigger), mesh_(mesh) {}

  TUTTI_HD Others hubs() const { return mesh_.hubs; }

  // Slots.
  TUTTI_HD std::byte* outbox(int other, Round round) const { return mesh_.connector[other].outbox + slot(round); }
  TUTTI_HD const std::byte* shared_inbox(int other, Round round) const {
    return mesh_.shared_inbox[other] + slot(round);
  }

 private:
  TUTTI_HD std::uint32_t slot(Round round) const { return mesh_.slot(channel(), round.number); }

  const Mesh& mesh_;
};

}  // namespace tutti
