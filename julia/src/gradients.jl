# The library's mode belongs to a thread, and a task may move between threads or share one. So each call sets it.
function apply_grad_mode()
    enabled = get(task_local_storage(), :rushlight_grad_enabled, true)::Bool
    ccall(symbol(:rl_set_grad_enabled), Int32, (Int32,), enabled)
end

"Runs `body` without recording this task's calls for backward passes: `no_grad() do ... end`."
no_grad(body) = task_local_storage(body, :rushlight_grad_enabled, false)

function requires_grad(tensor::Tensor)
    required = Ref{Int32}()
    @checked rl_tensor_requires_grad(tensor::Handle, required::Ref{Int32})
    return required[] != 0
end

"Sets whether calls on the tensor are recorded, and returns it."
function requires_grad!(tensor::Tensor, required::Bool=true)
    @checked rl_tensor_set_requires_grad(tensor::Handle, required::Int32)
    return tensor
end

"Adds the gradient of `root` to that of each leaf. `seed` is the root's own, which a single element does not need."
function backward!(root::Tensor, seed::Union{Tensor,Nothing}=nothing; retain_graph::Bool=false, create_graph::Bool=false)
    flags = retain_graph | create_graph << 1
    @checked rl_backward(root::Handle, something(seed, C_NULL)::Handle, flags::UInt32)
end

"What backward passes have added up for the tensor, or `nothing`."
function grad(tensor::Tensor)
    handle = Ref{Handle}()
    @checked rl_tensor_grad(tensor::Handle, handle::Ref{Handle})
    return adopt(handle[])
end

"Clears the tensor's gradient."
zero_grad!(tensor::Tensor) = @checked rl_tensor_set_grad(tensor::Handle, C_NULL::Handle)
