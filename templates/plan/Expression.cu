#include "plan/Expression.hpp"

namespace MNN::CUDA::inline opgen {
namespace {

std::string formatTerm(const Expression& expression, int index) {
    const Term& term = expression.terms[index];
    if (term.kind == Term::Kind::Accumulator) {
        return "_";
    }
    if (term.isLoad()) {
        return "#" + std::to_string(term.view.source) + (term.view.isIdentity() ? "" : formatAxes(term.view));
    }
    std::string arguments;
    for (const int argument : term.arguments) {
        arguments += (arguments.empty() ? "" : ", ") + formatTerm(expression, argument);
    }
    return term.operation + "(" + arguments + ")";
}

}  // namespace

int Expression::addLoad(StridedCopy view, DataType dtype) {
    return addTerm({Term::Kind::Load, dtype, std::move(view)});
}

int Expression::addTerm(Term term) {
    const auto found = std::find_if(terms.begin(), terms.end(), [&](const Term& other) {
        return other.kind == term.kind && other.dtype == term.dtype && other.view == term.view &&
               other.arguments == term.arguments && other.operation == term.operation &&
               other.attributes == term.attributes;
    });
    if (found != terms.end()) {
        return static_cast<int>(found - terms.begin());
    }
    terms.push_back(std::move(term));
    return root();
}

int Expression::addClamp(float low, float high) {
    const float bounds[] = {low, high};
    std::vector<uint32_t> attributes(2);
    std::memcpy(attributes.data(), bounds, sizeof(bounds));
    return addTerm({Term::Kind::Operation,
                    DataType::Float32,
                    {},
                    "core.clamp",
                    {root()},
                    attributes,
                    {FusionKind::Clamp, low, high}});
}

int Expression::addConversion(int term, DataType from, DataType to) {
    if (from == to || to == DataType::Float32) {
        return term;
    }
    return addTerm(
        {Term::Kind::Operation, DataType::Float32, {}, std::string("core.saturate_") + getDataTypeSuffix(to), {term}});
}

const Term* Expression::getSoleOperation() const {
    const auto isLoad = [](const Term& term) { return term.isLoad(); };
    return terms.size() > 1 && std::all_of(terms.begin(), terms.end() - 1, isLoad) ? &terms.back() : nullptr;
}

bool Expression::reindex(const StridedCopy& mapping) {
    return std::all_of(terms.begin(), terms.end(), [&](Term& term) {
        StridedCopy view = mapping;
        view.source = term.view.source;
        if (term.isLoad() && composeLayout(view, Side::Source, term.view)) {
            term.view = std::move(view);
            return true;
        }
        return !term.isLoad();
    });
}

StridedCopy makeBroadcastView(BufferId buffer, const TensorType& input, const TensorType& output) {
    const Ints inputStrides = input.strides();
    Ints strides(output.rank());
    for (int axis = 1; axis <= std::min(input.rank(), output.rank()); ++axis) {
        strides.end()[-axis] = input.shape.end()[-axis] > 1 ? inputStrides.end()[-axis] : 0;
    }
    return makeStridedCopy(buffer, output.shape, strides, output.strides());
}

std::string formatExpression(const Expression& expression) {
    return expression.terms.empty() ? "_" : formatTerm(expression, expression.root());
}

}  // namespace MNN::CUDA::inline opgen
