const Handle = Ptr{Cvoid}

# By rl_dtype. Julia has no bfloat16, so a symbol stands for it.
const DTYPES = Any[
    Bool, UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64,
    Float16, :bfloat16, Float32, Float64, ComplexF16, ComplexF32, ComplexF64,
]

function dtype_code(dtype)
    code = findfirst(==(dtype), DTYPES)
    code === nothing && throw(ArgumentError("tensors cannot have elements of type $dtype"))
    return code
end

"""
    Tensor(values; requires_grad=false)

A copy of an array or a number, with the same size and element type.
"""
mutable struct Tensor
    handle::Handle

    # Takes over the handle's reference.
    global adopt(handle::Handle) = handle == C_NULL ? nothing : account(finalizer(release, new(handle)))
end

function release(tensor::Tensor)
    ccall(symbol(:rl_tensor_release), Cvoid, (Handle,), tensor.handle)
    tensor.handle = C_NULL
end

# The collector sees 8 bytes of each tensor, and would let gigabytes of dead ones pile up. So it is asked to look at the
# young objects each time that tensors of this many bytes have been made.
const BYTES_BETWEEN_COLLECTIONS = 256 << 20
# Only a full collection, which is much slower, finds the tensors that outlived a few of those.
const FULL_COLLECTION_PERIOD = 16
const NEW_BYTES = Threads.Atomic{Int64}(0)
const COLLECTIONS = Threads.Atomic{Int64}(0)

function account(tensor::Tensor)
    bytes = Ref{Int64}()
    @checked rl_tensor_nbytes(tensor::Handle, bytes::Ref{Int64})
    if Threads.atomic_add!(NEW_BYTES, min(bytes[], BYTES_BETWEEN_COLLECTIONS)) >= BYTES_BETWEEN_COLLECTIONS
        NEW_BYTES[] = 0
        GC.gc(Threads.atomic_add!(COLLECTIONS, 1) % FULL_COLLECTION_PERIOD == FULL_COLLECTION_PERIOD - 1)
    end
    return tensor
end

# Passing the tensor itself to `ccall` keeps it alive for the call.
Base.unsafe_convert(::Type{Handle}, tensor::Tensor) = tensor.handle

# A copy of the struct would not own a reference.
function Base.deepcopy_internal(tensor::Tensor, copies::IdDict)
    return get!(() -> requires_grad!(ops.clone(ops.detach(tensor)), requires_grad(tensor)), copies, tensor)::Tensor
end

# Column-major elements are the row-major ones of the tensor whose dimensions are reversed.
reversed(tensor::Tensor) = ops.permute(tensor, collect(ndims(tensor)-1:-1:0))

function Tensor(values::AbstractArray{T}; requires_grad::Bool=false) where {T}
    code = dtype_code(T)
    dense = convert(Array{T}, values)
    sizes = Int64[reverse(size(dense))...]
    handle = Ref{Handle}()
    @checked rl_tensor_create(
        dense::Ptr{Cvoid}, (length(dense) * sizeof(T))::Int64, code::Int32, sizes::Ptr{Int64}, length(sizes)::Int64,
        handle::Ref{Handle},
    )
    tensor = adopt(handle[])
    if length(sizes) > 1
        tensor = ops.clone(reversed(tensor); memory_format="contiguous_format")
    end
    return requires_grad!(tensor, requires_grad)
end

Tensor(value::Number; requires_grad::Bool=false) = Tensor(fill(value); requires_grad)

"A copy of the elements. Those of a bfloat16 tensor become `Float32`."
function Base.Array(tensor::Tensor)
    values = reversed(ops.to(ops.detach(tensor), eltype(tensor)))
    array = Array{eltype(tensor)}(undef, size(tensor))
    @checked rl_tensor_read(values::Handle, array::Ptr{Cvoid}, sizeof(array)::Int64)
    return array
end

"The value of a tensor with one element."
item(tensor::Tensor) = only(Array(tensor))

"A Julia type, or `:bfloat16`."
function dtype(tensor::Tensor)
    code = Ref{Int32}()
    @checked rl_tensor_dtype(tensor::Handle, code::Ref{Int32})
    return DTYPES[code[]]
end

Base.eltype(tensor::Tensor) = dtype(tensor) === :bfloat16 ? Float32 : dtype(tensor)

function Base.size(tensor::Tensor)
    sizes, dim = Ref{Ptr{Int64}}(), Ref{Int64}()
    @checked rl_tensor_sizes(tensor::Handle, sizes::Ref{Ptr{Int64}}, dim::Ref{Int64})
    return GC.@preserve tensor ntuple(i -> unsafe_load(sizes[], i), dim[])
end

Base.ndims(tensor::Tensor) = length(size(tensor))
Base.length(tensor::Tensor) = prod(size(tensor))

function Base.show(io::IO, tensor::Tensor)
    text = Ref{Cstring}()
    @checked rl_tensor_format(tensor::Handle, text::Ref{Cstring})
    print(io, unsafe_string(text[]))
end
