# Finding the library, calling it, and its settings.

const API_VERSION = 1
const LIBRARY = Ref(C_NULL)

"The path in `RUSHLIGHT_LIBRARY`, or else that of the `rushlight` command's library, or else a name for the loader."
function library_path()
    path = get(ENV, "RUSHLIGHT_LIBRARY", "")
    isempty(path) || return path
    command = Sys.which("rushlight")
    return command === nothing ? "librushlight.so" : String(readchomp(`$command info --library`))
end

function __init__()
    path = library_path()
    try
        LIBRARY[] = dlopen(path)
    catch cause
        error("$(sprint(showerror, cause))\nPut `rushlight` on the PATH, or name librushlight.so in RUSHLIGHT_LIBRARY.")
    end
    found = ccall(symbol(:rl_api_version), Int32, ())
    found >= API_VERSION || error("$path has version $found of the C API, but this package needs $API_VERSION")
    find_list_operators()
end

symbol(name::Symbol) = dlsym(LIBRARY[], name)

"A failure of the library. `code` is a symbol such as `:runtime`, `:value`, `:type` or `:index`."
struct RushlightError <: Exception
    code::Symbol
    message::String
end

Base.showerror(io::IO, error::RushlightError) = print(io, "RushlightError: ", error.message)

const ERROR_CODES = (:runtime, :value, :type, :index, :not_implemented, :out_of_memory, :overflow, :buffer, :linalg)

# The message belongs to the thread, so nothing that lets a task move may come between the call and this.
function check(status::Int32)
    status == 0 && return
    message = unsafe_string(ccall(symbol(:rl_last_error), Cstring, ()))
    throw(RushlightError(get(ERROR_CODES, status, :runtime), message))
end

"`@checked rl_name(argument::Type, ...)` calls a function that returns a status."
macro checked(call)
    name, arguments = call.args[1], call.args[2:end]
    values, types = [argument.args[1] for argument in arguments], [argument.args[2] for argument in arguments]
    return esc(:(check(ccall(symbol($(QuoteNode(name))), Int32, ($(types...),), $(values...)))))
end

"The library's release."
version() = unsafe_string(ccall(symbol(:rl_version), Cstring, ()))

"Starts the random stream of this seed."
manual_seed(seed::Integer) = @checked rl_manual_seed((seed % UInt64)::UInt64)

set_num_threads(count::Integer) = @checked rl_set_num_threads(count::Int64)

function get_num_threads()
    count = Ref{Int64}()
    @checked rl_get_num_threads(count::Ref{Int64})
    return count[]
end
