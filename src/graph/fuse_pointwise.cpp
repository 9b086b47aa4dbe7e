// Gathers pointwise steps of one shape, and reductions of their values, into fused programs.
//
// One sweep over the steps grows groups, each of which will run in place of its last member. A group stays open as long
// as it could run later still: until another step needs what it makes, or overwrites what it reads. Open groups
// therefore never depend on each other, and any of them can merge without making a cycle. A producer of a smaller shape
// stays outside, where it is computed once and not for each element that it is broadcast to.
#include <algorithm>
#include <deque>

#include "core/threads.h"
#include "graph/fuse_members.h"

namespace rushlight::graph {
namespace {

// Keeps the work for each step, and the source that a GPU must compile, bounded.
constexpr int64_t kMostMembers = 128;

template <class Items, class Item>
void add_once(Items& items, Item item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

struct Group {
  bool is_open = true;
  std::vector<Member> members;
  std::vector<int32_t> views;  ///< steps that view its results, and must follow it
  Ids inputs;
  Ids made;  ///< the results and targets that may be needed outside
  std::optional<Dims> reduced;
};

class Fuser {
 public:
  explicit Fuser(Editor& editor) : editor_(editor), sources_(editor) {
    for (int32_t index = 0; index < editor.step_count(); ++index) {
      if (sources_.is_renaming(index)) continue;
      editor.step(index).for_each_read([&](Id id) { ++uses_[sources_.original(id)]; });
    }
    for (int32_t index = 0; index < editor.step_count(); ++index) {
      const Step& step = editor.step(index);
      for (const Id id : step.results) {
        if (id != kAbsent && editor.is_output(id)) ++uses_[sources_.original(id)];
      }
    }
  }

  void run() {
    for (int32_t index = 0; index < editor_.step_count(); ++index) {
      const Step& step = editor_.step(index);
      if (step.op != nullptr && step.op->has(View)) {
        if (Group* group = maker_of(step.arguments[0].variable())) group->views.push_back(index);
      } else if (std::optional<Member> member = sources_.as_member(index); !member || !admit(std::move(*member))) {
        step.for_each_read([&](Id id) { close(maker_of(id)); });
        for (const Id id : step.written()) close_readers(id, {});
      }
    }
    for (Group& group : groups_) emit(group);
  }

 private:
  using Groups = SmallVector<Group*, 4>;

  static void close(Group* group) {
    if (group != nullptr) group->is_open = false;
  }

  /// The open group that makes or writes the variable's storage.
  Group* maker_of(Id id) const {
    const auto found = makers_.find(editor_.root(id));
    return found != makers_.end() && found->second.group->is_open ? found->second.group : nullptr;
  }

  void close_readers(Id id, const Groups& spared) {
    std::vector<Group*>& readers = readers_[editor_.root(id)];
    for (Group* group : readers) {
      if (std::ranges::find(spared, group) == spared.end()) close(group);
    }
    readers.clear();
  }

  /// The open groups that have the member's operands at hand, element by element. It closes the others that it needs.
  Groups find_partners(const Member& member) {
    Ids touched = member.reads;
    if (member.is_in_place) touched.push_back(member.made);
    for (const Id id : touched) {
      Group* group = maker_of(id);
      if (group == nullptr) continue;
      const auto overlaps_target = [&](Id input) {
        return input != member.made && editor_.root(input) == editor_.root(member.made);
      };
      const bool is_at_hand = makers_.at(editor_.root(id)).elementwise == id && group->members[0].shape == member.shape;
      if (!is_at_hand || (member.is_in_place && std::ranges::any_of(group->inputs, overlaps_target))) close(group);
    }
    Groups partners;
    std::optional<Dims> reduced = member.reduced;
    for (const Id id : touched) {
      Group* group = maker_of(id);
      if (group == nullptr) continue;
      if (reduced && group->reduced && *reduced != Ints(*group->reduced)) {
        close(group);
      } else {
        if (group->reduced) reduced = group->reduced;
        add_once(partners, group);
      }
    }
    return partners;
  }

  bool has_room(const Groups& partners, const Member& member) const {
    Ids inputs;
    int64_t outputs = 1;
    int64_t members = 1;
    for (const Id id : member.reads) {
      if (maker_of(id) == nullptr) add_once(inputs, id);
    }
    for (const Group* group : partners) {
      for (const Id id : group->inputs) add_once(inputs, id);
      outputs += group->made.size();
      members += std::ssize(group->members);
    }
    return inputs.size() + outputs <= ops::fusion::kMostTensors && members <= kMostMembers;
  }

  void note_input(Group& group, Id id) {
    add_once(group.inputs, id);
    std::vector<Group*>& readers = readers_[editor_.root(id)];
    if (readers.empty() || readers.back() != &group) readers.push_back(&group);
  }

  void absorb(Group& group, Group& other) {
    for (const Member& member : other.members) makers_.at(editor_.root(member.made)).group = &group;
    for (const Id id : other.inputs) note_input(group, id);
    std::ranges::move(other.members, std::back_inserter(group.members));
    std::ranges::copy(other.views, std::back_inserter(group.views));
    group.made.extend(other.made);
    if (other.reduced) group.reduced = other.reduced;
    other = {.is_open = false};
  }

  /// False for a reduction that has nothing to join.
  bool admit(Member member) {
    Groups partners = find_partners(member);
    if (!has_room(partners, member)) {
      std::ranges::for_each(partners, close);
      partners.clear();
    }
    if (member.reduced && partners.empty()) return false;
    if (member.is_in_place) close_readers(member.made, partners);
    Group& group = partners.empty() ? groups_.emplace_back() : *partners[0];
    for (int64_t i = 1; i < partners.size(); ++i) absorb(group, *partners[i]);

    for (const Id id : member.reads) {
      if (maker_of(id) != &group) {
        note_input(group, id);
      } else if (--uses_[id] == 0 && !editor_.is_written(id)) {
        group.made.erase(std::ranges::find(group.made, id) - group.made.begin());
      }
    }
    add_once(group.made, member.made);
    makers_[editor_.root(member.made)] = {&group, member.reduced ? kAbsent : member.made};
    if (member.reduced) group.reduced = member.reduced;
    group.members.push_back(std::move(member));
    return true;
  }

  void emit(Group& group) {
    if (group.members.empty()) return;
    // Even one step gains if it no longer reads a large constant.
    if (group.members.size() == 1 && group.members[0].constant_elements < kGrain) return;
    std::ranges::sort(group.members, {}, &Member::index);
    std::ranges::sort(group.views);
    const int32_t last = group.members.back().index;
    editor_.insert_before(last, sources_.fuse(group.members, group.made));
    for (const Member& member : group.members) editor_.remove(member.index);
    for (const int32_t view : group.views) {
      if (view > last) break;
      editor_.insert_before(last, editor_.step(view));
      editor_.remove(view);
    }
  }

  struct Maker {
    Group* group;
    Id elementwise;  ///< the one variable of the storage whose elements the group has at hand
  };

  Editor& editor_;
  Sources sources_;
  std::deque<Group> groups_;
  std::unordered_map<Id, int64_t> uses_;  // that are not yet within the variable's group
  // By root.
  std::unordered_map<Id, Maker> makers_;
  std::unordered_map<Id, std::vector<Group*>> readers_;
};

const Pass pass(Stage::Pointwise, [](Editor& editor) { Fuser(editor).run(); });

}  // namespace
}  // namespace rushlight::graph
