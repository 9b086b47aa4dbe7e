using Rushlight
using Test

function failure(body)
    try
        body()
    catch error
        return error
    end
end

@testset "Rushlight" begin
    @testset "the package has the library's version" begin
        @test VersionNumber(Rushlight.version()) == pkgversion(Rushlight)
    end

    @testset "elements keep their indices" begin
        values = reshape(Float32.(1:24), 2, 3, 4)
        tensor = Tensor(values)
        @test size(tensor) == (2, 3, 4)
        @test Array(tensor) == values
        @test Array(ops.select(tensor, 1, 2)) == values[:, 3, :]
        @test Array(ops.view(tensor, -1)) == vec(permutedims(values, (3, 2, 1)))
        @test Array(Tensor(view(values, :, 2, 1:2:4))) == values[:, 2, 1:2:4]
        @test size(Array(Tensor(zeros(Float32, 0, 3)))) == (0, 3)
        @test item(Tensor(2.5)) === 2.5
        @test repr(Tensor([1 2; 3 4])) == "tensor([[1, 2],\n        [3, 4]])"
    end

    @testset "dtypes" begin
        for type in (Bool, UInt16, Int64, Float16, ComplexF64)
            array = Array(Tensor(type[1, 0]))
            @test eltype(array) == type && array == [1, 0]
        end
        brain = ops.full([2], 1.5; dtype=:bfloat16)
        @test Rushlight.dtype(brain) == :bfloat16 && Array(brain) == Float32[1.5, 1.5]
        @test Array(ops.to(Tensor([1, 2]), Float64)) == [1.0, 2.0]
    end

    @testset "operators" begin
        a, b = [1.0 2 3; 6 5 4], [1.0 0; 2 1; 0 3]
        x = Tensor(a)
        @test Array(x * Tensor(b)) == a * b
        @test Array(1 - 2x / 4 + -x) == 1 .- 1.5a
        @test Array(ops.sum(x; dim=0, keepdim=true)) == sum(a; dims=1)
        @test Array(ops.cat([x, x], 1)) == hcat(a, a)
        @test Array(ops.mul(x, 2im)) == 2im * a
        @test map(Array, ops.max(x, 1)) == ([3, 6], [2, 0])
        @test map(size, ops.split(x, 2)) == ((2, 3),)
        copied = deepcopy(x)
        ops.add!(x, x; alpha=2)
        @test Array(x) == 3a && Array(copied) == a
        @test :add! in propertynames(ops)
    end

    @testset "errors have the library's message" begin
        x = ops.ones(2, 3)
        error = failure(() -> x * x)
        @test error isa RushlightError && error.code == :runtime && startswith(error.message, "matmul: ")
        @test failure(() -> ops.sum(x, 7)).code == :index
        @test failure(() -> ops.sum(x; dims=0)).code == :type
        @test failure(() -> ops.nonsense(x)).code == :value
        @test_throws ArgumentError ops.add(x, [1.5])
        @test_throws ArgumentError Tensor(["a"])
        finalize(x)
        @test_throws RushlightError size(x)
    end

    @testset "gradients" begin
        x = Tensor([1.0, 2, 3]; requires_grad=true)
        @test grad(x) === nothing
        backward!(ops.pow(x, 3), Tensor([1.0, 1, 2]))
        @test Array(grad(x)) == [3, 12, 54]
        no_grad() do
            @test !requires_grad(2x)
            @test fetch(@async requires_grad(2x))
            @test !requires_grad(2x)
        end
        @test requires_grad(2x)
    end

    @testset "dead tensors are freed without being asked" begin
        before = Sys.maxrss()
        for _ in 1:150
            ops.ones(4 << 20)
        end
        @test Sys.maxrss() - before < 1 << 30
    end

    @testset "a network learns XOR" begin
        Rushlight.manual_seed(0)
        inputs, targets = Tensor(Float32[0 0; 0 1; 1 0; 1 1]), Tensor(Float32[0; 1; 1; 0;;])
        weights = [ops.randn(sizes; requires_grad=true) for sizes in ([8, 2], [8], [1, 8], [1])]
        model(x) = ops.linear(ops.tanh(ops.linear(x, weights[1], weights[2])), weights[3], weights[4])
        for _ in 1:500
            backward!(ops.binary_cross_entropy_with_logits(model(inputs), targets))
            no_grad() do
                for weight in weights
                    ops.sub!(weight, grad(weight); alpha=0.5)
                    zero_grad!(weight)
                end
            end
        end
        @test isapprox(Array(ops.sigmoid(model(inputs))), Array(targets); atol=0.1)
    end
end
