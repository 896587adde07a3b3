package io.lossd;

import java.util.Optional;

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
