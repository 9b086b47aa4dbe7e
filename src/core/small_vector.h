#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <new>
#include <utility>

namespace rushlight {

template <class T, int Inline>
class SmallVector;

/// A borrowed, read-only list. A braced list is valid until the end of the statement that holds it.
template <class T>
class List {
 public:
  List() = default;
  List(const T* data, int64_t size) : data_(data), size_(size) {}
  List(const std::initializer_list<T>& values) : List(std::data(values), std::ssize(values)) {}
  template <int Inline>
  List(const SmallVector<T, Inline>& values) : List(values.data(), values.size()) {}

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* data() const { return data_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](int64_t i) const { return data_[i]; }
  const T& back() const { return data_[size_ - 1]; }
  List first(int64_t count) const { return {data_, count}; }
  List last(int64_t count) const { return {data_ + size_ - count, count}; }
  List from(int64_t start) const { return {data_ + start, size_ - start}; }

 private:
  const T* data_ = nullptr;
  int64_t size_ = 0;
};

/// A vector that holds its first `Inline` elements without touching the heap. Sizes and indices are signed, like
/// all others in the library.
template <class T, int Inline>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer on `{}`
  explicit SmallVector(int64_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { extend(values); }
  SmallVector(List<T> values) { extend(values); }
  SmallVector(const SmallVector& other) { extend(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      extend(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      discard();
      take(other);
    }
    return *this;
  }
  ~SmallVector() { discard(); }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](int64_t i) { return data_[i]; }
  const T& operator[](int64_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(int64_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }
  void push_back(T value) {
    reserve(size_ + 1);
    new (data_ + size_) T(std::move(value));
    ++size_;
  }
  /// `values` must not lie in this vector.
  void extend(List<T> values) {
    reserve(size_ + values.size());
    T* next = end();
    for (const T& value : values) new (next++) T(value);
    size_ = static_cast<int32_t>(next - data_);
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() {
    while (size_ > 0) pop_back();
  }
  void resize(int64_t count, const T& value = T()) {
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) new (data_ + size_) T(value);
  }
  void insert(int64_t position, T value) {
    push_back(std::move(value));
    for (int64_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase(int64_t position) {
    for (int64_t i = position + 1; i < size_; ++i) data_[i - 1] = std::move(data_[i]);
    pop_back();
  }

 private:
  T* buffer() { return reinterpret_cast<T*>(buffer_); }

  void relocate_to(T* target) {
    for (int32_t i = 0; i < size_; ++i) {
      new (target + i) T(std::move(data_[i]));
      data_[i].~T();
    }
  }
  [[gnu::noinline]] void grow(int64_t count) {
    if (count > INT32_MAX / 2) throw std::bad_alloc();
    const int64_t capacity = count > 2 * int64_t{capacity_} ? count : 2 * int64_t{capacity_};
    if (static_cast<uint64_t>(capacity) > PTRDIFF_MAX / sizeof(T)) throw std::bad_alloc();  // on 32-bit machines
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    relocate_to(larger);
    if (data_ != buffer()) ::operator delete(data_);
    data_ = larger;
    capacity_ = static_cast<int32_t>(capacity);
  }
  void discard() {
    clear();
    if (data_ != buffer()) ::operator delete(data_);
  }
  void take(SmallVector& other) {
    if (other.data_ == other.buffer()) {
      data_ = buffer();
      other.relocate_to(data_);
    } else {
      data_ = std::exchange(other.data_, other.buffer());
    }
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, Inline);
  }

  T* data_ = buffer();
  int32_t size_ = 0;
  int32_t capacity_ = Inline;
  alignas(T) std::byte buffer_[Inline * sizeof(T)];
};

}  // namespace rushlight
