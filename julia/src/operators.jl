"`rl_argument`."
struct Argument
    name::Ptr{UInt8}
    kind::Int32
    integer::Int64
    real::Float64
    imaginary::Float64
    pointer::Ptr{Cvoid}
end

@enum Kind::Int32 NONE = 0 TENSOR BOOL INT FLOAT COMPLEX STRING DTYPE INTS TENSORS

const Items = Union{Tuple,AbstractVector}

# `kept` gathers what the arguments point into.
address!(kept, object) = Ptr{Cvoid}(pointer(push!(kept, object)[end]))

function text_address!(kept, text)
    '\0' in string(text) && throw(ArgumentError("a string cannot have a null byte, but got $(repr(text))"))
    return address!(kept, String(text))
end

# The fields of an argument, after its name.
fields(kind; integer=0, number=0.0, pointer=C_NULL) = (Int32(kind), Int64(integer), reim(ComplexF64(number))..., pointer)

encode(kept, ::Nothing) = fields(NONE)
encode(kept, value::Tensor) = fields(TENSOR; pointer=push!(kept, value)[end].handle)
encode(kept, value::Bool) = fields(BOOL; integer=value)
encode(kept, value::Integer) = fields(INT; integer=value)
encode(kept, value::Real) = fields(FLOAT; number=value)
encode(kept, value::Complex) = fields(COMPLEX; number=value)
encode(kept, value::AbstractString) = fields(STRING; pointer=text_address!(kept, value))
encode(kept, value::Union{Type,Symbol}) = fields(DTYPE; integer=dtype_code(value))

function encode(kept, value)
    if value isa Items && all(item -> item isa Integer && !(item isa Bool), value)
        return fields(INTS; integer=length(value), pointer=address!(kept, Int64[item for item in value]))
    elseif value isa Items && all(item -> item isa Union{Tensor,Nothing}, value)
        append!(kept, value)
        handles = Handle[item === nothing ? C_NULL : item.handle for item in value]
        return fields(TENSORS; integer=length(value), pointer=address!(kept, handles))
    end
    throw(ArgumentError("an operator cannot take a $(typeof(value)). For an array of values, pass Tensor(array)."))
end

"""
    call(name, arguments...; keywords...)

Calls an operator. It returns a tensor, a tuple if there are several results or the operator gives a list, or `nothing`.
"""
function call(name::AbstractString, @nospecialize(positional...); keywords...)
    return call_with(String(name), Any[positional...], Pair{Symbol,Any}[keywords...])
end

function call_with(name::String, positional::Vector{Any}, keywords::Vector{Pair{Symbol,Any}})
    kept = Any[]
    arguments = Argument[Argument(C_NULL, encode(kept, value)...) for value in positional]
    for (keyword, value) in keywords
        push!(arguments, Argument(text_address!(kept, keyword), encode(kept, value)...))
    end
    list, count = Ref{Ptr{Handle}}(), Ref{Int64}()
    apply_grad_mode()
    GC.@preserve kept @checked rl_call_list(
        name::Cstring, arguments::Ptr{Argument}, length(arguments)::Int64, list::Ref{Ptr{Handle}}, count::Ref{Int64},
    )
    results = try
        [adopt(ccall(symbol(:rl_tensor_retain), Handle, (Handle,), unsafe_load(list[], i))) for i in 1:count[]]
    finally
        ccall(symbol(:rl_list_release), Cvoid, (Ptr{Handle}, Int64), list[], count[])
    end
    length(results) > 1 && return Tuple(results)
    return name in LIST_OPERATORS ? Tuple(results) : get(results, 1, nothing)
end

"The signatures of every operator, by its name."
function signatures()
    count, name, signature, doc = Ref{Int64}(), Ref{Cstring}(), Ref{Cstring}(), Ref{Cstring}()
    @checked rl_operator_count(count::Ref{Int64})
    found = Dict{String,Vector{String}}()
    for index in 0:count[]-1
        @checked rl_operator_at(index::Int64, name::Ref{Cstring}, signature::Ref{Cstring}, doc::Ref{Cstring})
        push!(get!(found, unsafe_string(name[]), String[]), unsafe_string(signature[]))
    end
    return found
end

# The operators whose results are a tuple even if there is one, such as `split`.
const LIST_OPERATORS = Set{String}()

function find_list_operators()
    union!(LIST_OPERATORS, (name for (name, forms) in signatures() if all(endswith("-> Tensor[]"), forms)))
end

struct Operator <: Function
    name::String
end

(operator::Operator)(@nospecialize(positional...); keywords...) = call(operator.name, positional...; keywords...)
Base.show(io::IO, ::MIME"text/plain", operator::Operator) = join(io, get(signatures(), operator.name, []), "\n")

struct Operators end

"Every operator, as in `ops.sum(x; dim=0)`. A name that ends in `!` works in place: `ops.add!(x, 1)`."
const ops = Operators()

Base.getproperty(::Operators, name::Symbol) = Operator(replace(String(name), '!' => '_'))
Base.propertynames(::Operators) = sort!([Symbol(replace(name, r"_$" => "!")) for name in keys(signatures())])

for (operator, name) in ((:+, "add"), (:-, "sub"), (:*, "mul"), (:/, "div"))
    @eval Base.$operator(left::Tensor, right::Number) = call($name, left, right)
end
Base.:+(left::Union{Tensor,Number}, right::Tensor) = ops.add(left, right)
Base.:-(left::Union{Tensor,Number}, right::Tensor) = ops.sub(left, right)
Base.:-(tensor::Tensor) = ops.neg(tensor)
Base.:*(left::Number, right::Tensor) = ops.mul(left, right)
# As for Julia's arrays, this is the matrix product.
Base.:*(left::Tensor, right::Tensor) = ops.matmul(left, right)
