//! The numbers of the fields that Sinnet uses, with a module for each message of ONNX's schema.

/// `ModelProto`.
pub(super) mod model {
    pub const IR_VERSION: u32 = 1;
    pub const PRODUCER_NAME: u32 = 2;
    pub const PRODUCER_VERSION: u32 = 3;
    pub const GRAPH: u32 = 7;
    pub const OPSET_IMPORT: u32 = 8;
    pub const METADATA_PROPS: u32 = 14;
    pub const TRAINING_INFO: u32 = 20;
    pub const FUNCTIONS: u32 = 25;
}

/// `OperatorSetIdProto`.
pub(super) mod opset {
    pub const DOMAIN: u32 = 1;
    pub const VERSION: u32 = 2;
}

/// `TrainingInfoProto`.
pub(super) mod training {
    pub const INITIALIZATION: u32 = 1;
    pub const ALGORITHM: u32 = 2;
}

/// `FunctionProto`.
pub(super) mod function {
    pub const NAME: u32 = 1;
    pub const INPUT: u32 = 4;
    pub const OUTPUT: u32 = 5;
    pub const NODE: u32 = 7;
    pub const OPSET_IMPORT: u32 = 9;
    pub const DOMAIN: u32 = 10;
    pub const ATTRIBUTE_PROTO: u32 = 11;
    pub const VALUE_INFO: u32 = 12;
    pub const OVERLOAD: u32 = 13;
}

/// `GraphProto`.
pub(super) mod graph {
    pub const NODE: u32 = 1;
    pub const NAME: u32 = 2;
    pub const INITIALIZER: u32 = 5;
    pub const INPUT: u32 = 11;
    pub const OUTPUT: u32 = 12;
    pub const VALUE_INFO: u32 = 13;
    pub const QUANTIZATION_ANNOTATION: u32 = 14;
    pub const SPARSE_INITIALIZER: u32 = 15;
}

/// `TensorAnnotation`. Its other field has the names of the tensor's scale and zero point.
pub(super) mod annotation {
    pub const TENSOR_NAME: u32 = 1;
}

/// `NodeProto`.
pub(super) mod node {
    pub const INPUT: u32 = 1;
    pub const OUTPUT: u32 = 2;
    pub const NAME: u32 = 3;
    pub const OP_TYPE: u32 = 4;
    pub const ATTRIBUTE: u32 = 5;
    pub const DOMAIN: u32 = 7;
    pub const OVERLOAD: u32 = 8;
    pub const DEVICE_CONFIGURATIONS: u32 = 10;
}

/// `AttributeProto`. The fields for one value, which the schema calls `f`, `i`, `s`, `t` and `g`, are spelled out.
pub(super) mod attribute {
    pub const NAME: u32 = 1;
    pub const FLOAT: u32 = 2;
    pub const INT: u32 = 3;
    pub const STRING: u32 = 4;
    pub const TENSOR: u32 = 5;
    pub const GRAPH: u32 = 6;
    pub const FLOATS: u32 = 7;
    pub const INTS: u32 = 8;
    pub const STRINGS: u32 = 9;
    pub const TENSORS: u32 = 10;
    pub const GRAPHS: u32 = 11;
    pub const TYPE: u32 = 20;
    pub const REF_ATTR_NAME: u32 = 21;
    pub const SPARSE_TENSOR: u32 = 22;
    pub const SPARSE_TENSORS: u32 = 23;
}

/// The values of an attribute's field `type`.
pub(super) mod attribute_type {
    pub const UNDEFINED: i64 = 0;
    pub const FLOAT: i64 = 1;
    pub const INT: i64 = 2;
    pub const STRING: i64 = 3;
    pub const TENSOR: i64 = 4;
    pub const GRAPH: i64 = 5;
    pub const FLOATS: i64 = 6;
    pub const INTS: i64 = 7;
    pub const STRINGS: i64 = 8;
    pub const TENSORS: i64 = 9;
    pub const GRAPHS: i64 = 10;
    pub const SPARSE_TENSOR: i64 = 11;
    pub const SPARSE_TENSORS: i64 = 12;
}

/// `TensorProto`.
pub(super) mod tensor {
    pub const DIMS: u32 = 1;
    pub const DATA_TYPE: u32 = 2;
    pub const FLOAT_DATA: u32 = 4;
    pub const INT32_DATA: u32 = 5;
    pub const STRING_DATA: u32 = 6;
    pub const INT64_DATA: u32 = 7;
    pub const NAME: u32 = 8;
    pub const RAW_DATA: u32 = 9;
    pub const DOUBLE_DATA: u32 = 10;
    pub const UINT64_DATA: u32 = 11;
    pub const EXTERNAL_DATA: u32 = 13;
    pub const DATA_LOCATION: u32 = 14;
}

/// The values of a tensor's field `data_location`.
pub(super) mod data_location {
    pub const EXTERNAL: i64 = 1;
}

/// `SparseTensorProto`.
pub(super) mod sparse_tensor {
    pub const VALUES: u32 = 1;
    pub const INDICES: u32 = 2;
}

/// `ValueInfoProto`.
pub(super) mod value_info {
    pub const NAME: u32 = 1;
    pub const TYPE: u32 = 2;
}

/// `TypeProto`, which has one of these fields.
pub(super) mod value_type {
    pub const TENSOR_TYPE: u32 = 1;
    pub const SEQUENCE_TYPE: u32 = 4;
    pub const MAP_TYPE: u32 = 5;
    pub const OPTIONAL_TYPE: u32 = 9;
}

/// `TypeProto.Tensor`.
pub(super) mod tensor_type {
    pub const ELEM_TYPE: u32 = 1;
    pub const SHAPE: u32 = 2;
}

/// `TypeProto.Sequence` and `TypeProto.Optional`.
pub(super) mod container_type {
    pub const ELEM_TYPE: u32 = 1;
}

/// `TypeProto.Map`.
pub(super) mod map_type {
    pub const KEY_TYPE: u32 = 1;
    pub const VALUE_TYPE: u32 = 2;
}

/// `TensorShapeProto`.
pub(super) mod shape {
    pub const DIM: u32 = 1;
}

/// `TensorShapeProto.Dimension`.
pub(super) mod dimension {
    pub const DIM_VALUE: u32 = 1;
    pub const DIM_PARAM: u32 = 2;
}

/// `StringStringEntryProto`.
pub(super) mod entry {
    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
}
