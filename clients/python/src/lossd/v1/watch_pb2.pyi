from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Direction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DIRECTION_UNSPECIFIED: _ClassVar[Direction]
    DIRECTION_BOTH: _ClassVar[Direction]
    DIRECTION_UP: _ClassVar[Direction]
    DIRECTION_DOWN: _ClassVar[Direction]
DIRECTION_UNSPECIFIED: Direction
DIRECTION_BOTH: Direction
DIRECTION_UP: Direction
DIRECTION_DOWN: Direction

class WatchState(_message.Message):
    __slots__ = ("version", "last_time", "learnt", "checksum")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    LAST_TIME_FIELD_NUMBER: _ClassVar[int]
    LEARNT_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    version: int
    last_time: float
    learnt: bytes
    checksum: int
    def __init__(self, version: _Optional[int] = ..., last_time: _Optional[float] = ..., learnt: _Optional[bytes] = ..., checksum: _Optional[int] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("start", "end", "direction", "size", "open")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    start: float
    end: float
    direction: Direction
    size: float
    open: bool
    def __init__(self, start: _Optional[float] = ..., end: _Optional[float] = ..., direction: _Optional[_Union[Direction, str]] = ..., size: _Optional[float] = ..., open: bool = ...) -> None: ...
