package io.lossd;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import io.lossd.v1.Column;
import io.lossd.v1.Loss;
import io.lossd.v1.Table;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/** Filling in the generated messages by their descriptors. */
final class Messages {
  private Messages() {}

  static FieldDescriptor field(Message owner, String name) {
    return owner.getDescriptorForType().findFieldByName(name);
  }

  /** Takes a loss, or the message of one kind of loss. */
  static Loss loss(Message parameters) {
    if (parameters instanceof Loss loss) {
      return loss;
    }
    var loss = Loss.newBuilder();
    try {
      choose(loss, "kind", parameters);
    } catch (LossdException refusal) {
      throw refusal.reworded(
          "loss", "loss cannot be a " + parameters.getDescriptorForType().getName());
    }
    return loss.build();
  }

  /** Puts {@code member} into the field of the owner's {@code oneof} that has its type. */
  static void choose(Message.Builder owner, String oneof, Message member) {
    var type = member.getDescriptorForType();
    var field =
        owner.getDescriptorForType().getFields().stream()
            .filter(
                own ->
                    own.getRealContainingOneof() != null
                        && own.getRealContainingOneof().getName().equals(oneof)
                        && own.getMessageType() == type)
            .findAny()
            .orElseThrow(
                () ->
                    LossdException.invalid(
                        oneof, "INVALID_VALUE", "cannot be a " + type.getName()));
    owner.setField(field, member);
  }

  /**
   * Gives {@code item} the fields and columns of {@code common} that it lacks, as the server does.
   */
  static <M extends Message> M withCommon(M item, M common) {
    var merged = common.toBuilder();
    item.getAllFields()
        .forEach(
            (field, value) ->
                merged.setField(
                    field,
                    value instanceof Table own
                        ? joined(own, (Table) common.getField(field))
                        : value));
    return like(item, merged);
  }

  private static Table joined(Table own, Table common) {
    var names = own.getColumnsList().stream().map(Column::getName).collect(Collectors.toSet());
    var shared =
        common.getColumnsList().stream().filter(column -> !names.contains(column.getName()));
    return own.toBuilder().addAllColumns(shared.toList()).build();
  }

  /** Builds a message from a {@code builder} of the type of {@code model}. */
  @SuppressWarnings("unchecked")
  static <M extends Message> M like(M model, Message.Builder builder) {
    return (M) model.getClass().cast(builder.build());
  }

  /**
   * Applies a caller's {@code change} to the settings of a request, and refuses one to its data.
   */
  static <B extends Message.Builder> void configure(B request, Consumer<B> change) {
    var before = Rows.of(request.build());
    change.accept(request);
    if (!Rows.of(request.build()).equals(before)) {
      throw LossdException.invalid(
          "options", "INVALID_VALUE", "change the data; use the setters for that");
    }
  }
}
