// A rank's end of every protocol, connected to its peers' memory and ready to be handed to kernels.
#pragma once
#include "protocols/broadcast_ring.hpp"
#include "protocols/direct.hpp"
#include "protocols/eager.hpp"
#include "protocols/resources/mailboxes.hpp"
#include "protocols/resources/rings.hpp"

namespace tutti {

struct Connections {
  /// Waits for no peer. All ranks must agree on `lines`, the format of the collectives' packets.
  Connections(Resources& resources, bool lines, Fault& fault);

  Resources& resources;
  Rings rings;
  Mailboxes mailboxes;

  // The clique of level 0.
  PacketMesh packets{};
  EagerMesh eager{};           ///< Only if that is the whole communicator.
  HubMesh hub{};               ///< The same.
  BroadcastMesh broadcasts{};  ///< The same.
  StagedMesh staged{};
  DirectMesh direct{};

  /// Only with several levels.
  const HierarchyView* view = nullptr;
  int view_bytes = 0;  ///< The levels that this rank takes no part in are left out.
  Level level_one{};   ///< A copy of the view's.
};

}  // namespace tutti
