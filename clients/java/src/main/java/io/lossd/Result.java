package io.lossd;

import java.util.Optional;
import java.util.function.Supplier;

/**
 * The outcome of one item of a batch.
 *
 * @param <T> what a success holds
 */
public final class Result<T> {
  private final T value;
  private final LossdException error;

  Result(T value, LossdException error) {
    this.value = value;
    this.error = error;
  }

  static <T> Result<T> of(boolean isRefused, com.google.rpc.Status refusal, Supplier<T> value) {
    return isRefused
        ? new Result<>(null, LossdException.of(refusal, null))
        : new Result<>(value.get(), null);
  }

  /** Returns the item's value, or throws its refusal. */
  public T get() {
    if (error != null) {
      throw error;
    }
    return value;
  }

  /** Returns the item's refusal, if it had one. */
  public Optional<LossdException> error() {
    return Optional.ofNullable(error);
  }
}
