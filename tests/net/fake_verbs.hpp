#pragma once
#include <functional>

#include "transport/net/verbs/library.hpp"

namespace tutti {

/// While it lives, other functions stand in for some of libibverbs'.
class FakeVerbs {
 public:
  explicit FakeVerbs(const std::function<void(VerbsLibrary&)>& change) {
    real();
    change(const_cast<VerbsLibrary&>(verbs()));
  }
  FakeVerbs(const FakeVerbs&) = delete;
  FakeVerbs& operator=(const FakeVerbs&) = delete;
  ~FakeVerbs() { const_cast<VerbsLibrary&>(verbs()) = real(); }

  static const VerbsLibrary& real() {
    static const VerbsLibrary library = verbs();
    return library;
  }
};

}  // namespace tutti
