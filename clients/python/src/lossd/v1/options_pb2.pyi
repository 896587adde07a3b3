from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf import descriptor as _descriptor
from typing import ClassVar as _ClassVar

DESCRIPTOR: _descriptor.FileDescriptor
MOST_ITEMS_FIELD_NUMBER: _ClassVar[int]
most_items: _descriptor.FieldDescriptor
MOST_ENTRIES_FIELD_NUMBER: _ClassVar[int]
most_entries: _descriptor.FieldDescriptor
MOST_AXES_FIELD_NUMBER: _ClassVar[int]
most_axes: _descriptor.FieldDescriptor
PARSED_FIELD_NUMBER: _ClassVar[int]
parsed: _descriptor.FieldDescriptor
