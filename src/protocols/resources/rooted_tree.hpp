// The tree along which a small rooted collective travels. Its links are those of the hierarchy's cliques, and a
// reduction along it has the hierarchy's order.
//
// Toward the root, every clique gives its data to one member, its hub. Where the root is below a clique, the hub is the
// member on the root's side, and nothing is combined until the root has it all: so no rank ever waits for the root. If
// that member is no owner, and so has no links further up, an owner relays the upper levels' data to it.
#pragma once
#include <optional>

#include "protocols/resources/hierarchy.hpp"

namespace tutti {

/// One rank's part in it, described toward the root. Away from the root, everything goes the other way.
struct RootedTree {
  RootedTree(const Hierarchy& hierarchy, int rank, int root);

  /// A member of a clique.
  struct Place {
    int level;
    int member;
    auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr): it takes the 0 for a pointer.
  };

  /// The data of all the ranks that one member stands for.
  struct Part {
    Place place;
    Range below;
  };

  struct Child {
    Place place;  ///< In one of this rank's cliques.
    std::vector<Part> parts;
  };

  std::vector<Child> children;
  std::vector<Clique> combines;  ///< From level 0 up, the cliques whose parts this rank makes into one.

  std::optional<Place> parent;
  std::vector<Part> given;  ///< To the parent: this rank's own part, then those that it relays.
};

}  // namespace tutti
