/* A pattern is matched straight from its text. Each alternative, and each node that commutes, takes
 * a choice; every sequence of choices is tried in turn, as the digits of a counter are. */
#include "ops/onnx/matcher.h"

#include <string.h>

#include "ops/list.h"
#include "ops/onnx/forms.h"
#include "ops/onnx/operators.h"

/* It bounds the recursion through postponed nodes. */
enum { MOST_POSTPONED_DEPTH = 32 };

static bool is_number(slice word)
{
    return word.start[0] <= '9';
}

static bool bind(chain_match *m, chain_binding made)
{
    const chain_binding *earlier = is_number(made.word) ? NULL : binding_of(m, made.word);
    if (earlier || m->binding_count == MOST_TERMS)
        return earlier && earlier->value == made.value;
    m->bindings[m->binding_count++] = made;
    return true;
}

static bool choose(chain_match *m)
{
    return m->choice_count < MOST_TERMS && m->choices[m->choice_count++];
}

/* Moves on from the choices that the last attempt took. False after the last sequence. */
static bool next_choices(chain_match *m)
{
    while (m->choice_count > 0 && m->choices[m->choice_count - 1])
        m->choices[--m->choice_count] = false;
    if (m->choice_count > 0)
        m->choices[m->choice_count - 1] = true;
    return m->choice_count > 0;
}

static slice take_word(chain_match *m)
{
    m->text += strspn(m->text, " ");
    const slice word = {m->text, (int64_t)strcspn(m->text, "=(),|")};
    m->text += word.length;
    return word;
}

/* The first of `stops` outside all brackets, or the end. */
static const char *skip_to(const char *text, const char *stops)
{
    for (int depth = 0; *text && (depth > 0 || !strchr(stops, *text)); text++)
        depth += (*text == '(') - (*text == ')');
    return text;
}

static bool add_node(chain_match *m, const Onnx__Node *source)
{
    for (int i = 0; i < m->node_count; i++)
        if (m->nodes[i] == source)
            return true;
    if (m->node_count == MOST_TERMS)
        return false;
    m->nodes[m->node_count++] = source;
    return true;
}

static bool commutes(slice type)
{
    return slice_equals(type, "Add") || slice_equals(type, "Mul") || slice_equals(type, "Min") ||
           slice_equals(type, "Max");
}

static bool match_term(chain_match *m, const char *name);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the pattern */
static bool match_node(chain_match *m, const value *v, slice type, bool is_named)
{
    const Onnx__Node *source = v->maker;
    if (!source || v->kind != VALUE_UNKNOWN || !slice_equals(type, source->op_type) ||
        !is_standard_domain(source->domain) || source->n_output != 1 ||
        source->n_input > MAX_INPUTS || !(m->is_survey || source == m->last || v->postponed_depth))
        return false;
    if (source->n_attribute > 0 && !(is_named && has_known_attributes(source)))
        return false;
    const bool swapped = source->n_input == 2 && commutes(type) && choose(m);
    size_t count = 0;
    for (bool fits = add_node(m, source); *m->text++ != ')'; count++)
        if (!fits || count == source->n_input || !match_term(m, source->input[count ^ swapped]))
            return false;
    return is_named || count == source->n_input;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool match_term(chain_match *m, const char *name)
{
    value *v = value_named(m->values, name);
    while (*skip_to(m->text, "|,)") == '|' && choose(m))
        m->text = skip_to(m->text, "|") + 1;
    slice word = take_word(m);
    const bool is_named = *m->text == '=';
    if (!v || (*m->text != '(' && !bind(m, (chain_binding){word, v, name, is_named})))
        return false;
    if (is_named) {
        m->text++;
        word = take_word(m);
    }
    if (*m->text == '(' && !match_node(m, v, word, is_named))
        return false;
    m->text = skip_to(m->text, ",)");
    return true;
}

static bool is_closed(const chain_match *m)
{
    for (int i = 1; i < m->node_count; i++) {
        const char *name = m->nodes[i]->output[0];
        int64_t readers = 0;
        for (int j = 0; j < m->node_count; j++)
            for (size_t k = 0; k < m->nodes[j]->n_input; k++)
                readers += strcmp(m->nodes[j]->input[k], name) == 0;
        if (readers != value_named(m->values, name)->readers)
            return false;
    }
    return true;
}

/* A place among the matches of all ops' chains. It starts with only `values` and `last`. */
typedef struct {
    chain_match match;
    int next_op;
    const onnx_chain *chain;
} search;

static bool next_attempt(search *s)
{
    if (s->chain && (next_choices(&s->match) || (++s->chain)->pattern))
        return true;
    for (s->chain = NULL; !s->chain && op_at(s->next_op); s->next_op++)
        s->chain = op_at(s->next_op)->onnx ? op_at(s->next_op)->onnx->chains : NULL;
    return s->chain;
}

/* Only the nodes and their links are compared here, and not yet the numbers. */
static bool next_match(search *s)
{
    chain_match *m = &s->match;
    while (m->last->n_output == 1 && next_attempt(s)) {
        m->text = s->chain->pattern;
        m->choice_count = m->node_count = m->binding_count = 0;
        if (strstr(m->text, m->last->op_type) && match_term(m, m->last->output[0]) && is_closed(m))
            return true;
    }
    return false;
}

void mark_chain_links(const value_lookup *values, const Onnx__Node *last)
{
    for (search s = {.match = {values, last, .is_survey = true}}; next_match(&s);)
        for (int i = 1; i < s.match.node_count; i++)
            value_named(values, s.match.nodes[i]->output[0])->is_chain_link = true;
}

bool postpone_node(const value_lookup *values, const Onnx__Node *source)
{
    value *result = value_named(values, source->output[0]);
    if (!result || !result->is_chain_link)
        return false;
    int depth = 0;
    for (size_t i = 0; i < source->n_input; i++) {
        const value *v = value_named(values, source->input[i]);
        if (v && v->kind == VALUE_UNKNOWN && !v->stored && !v->postponed_depth)
            return false;
        depth = v && v->postponed_depth > depth ? v->postponed_depth : depth;
    }
    result->postponed_depth = depth < MOST_POSTPONED_DEPTH ? depth + 1 : 0;
    return result->postponed_depth > 0;
}

static pleat_status fetch(importer *im, const chain_match *m, const char *name, pleat_error *error)
{
    value *v;
    return m->values->fetch(im, m->values->scope, name, &v, error);
}

static pleat_status check_numbers(importer *im, const chain_match *m, bool *agree,
                                  pleat_error *error)
{
    for (const chain_binding *b = m->bindings; *agree && b < m->bindings + m->binding_count; b++) {
        value *v = b->value;
        double wanted;
        if (!is_number(b->word))
            continue;
        if (!v->postponed_depth)
            TRY(fetch(im, m, b->source, error));
        *agree = v->kind == VALUE_CONSTANT && shape_count(&v->shape) == 1;
        if (*agree)
            TRY(require_numbers(im, v, error));
        *agree = *agree && slice_to_real(b->word, &wanted) && is_nearly(v->numbers[0], wanted);
    }
    return PLEAT_OK;
}

static bool is_inside(const chain_match *m, const value *v)
{
    for (int i = 0; i < m->node_count; i++)
        if (m->nodes[i] == v->maker)
            return true;
    return false;
}

static pleat_status fetch_operands(importer *im, const chain_match *m, pleat_error *error)
{
    for (int i = 0; i < m->node_count; i++) {
        for (size_t j = 0; j < m->nodes[i]->n_input; j++) {
            const value *v = value_named(m->values, m->nodes[i]->input[j]);
            if (v && !is_inside(m, v))
                TRY(fetch(im, m, m->nodes[i]->input[j], error));
        }
    }
    return PLEAT_OK;
}

/* A free name must lie outside the chain, and a number with more axes than x would give them to
 * the result. */
static bool operands_fit(const chain_match *m)
{
    const value *x = chain_value(m, "x");
    for (const chain_binding *b = m->bindings; x && b < m->bindings + m->binding_count; b++)
        if (is_number(b->word) ? b->value->shape.rank > x->shape.rank
                               : !b->is_node && is_inside(m, b->value))
            return false;
    return x && x->kind != VALUE_CONSTANT && x->kind != VALUE_SEQUENCE;
}

pleat_status import_chain(importer *im, const value_lookup *values, const Onnx__Node *last,
                          bool *found, pleat_error *error)
{
    for (search s = {.match = {.values = values, .last = last}}; next_match(&s);) {
        const chain_match *m = &s.match;
        *found = true;
        TRY(check_numbers(im, m, found, error));
        if (*found)
            TRY(fetch_operands(im, m, error));
        if (!*found || !operands_fit(m))
            continue;
        chain_focus(im, m, NULL);
        if (!s.chain->fits || s.chain->fits(im, m)) {
            chain_focus(im, m, NULL);
            /* Its other readers get x in the order that it had. */
            const value x = *im->inputs[0];
            const pleat_status status = s.chain->read(im, m, error);
            *chain_value(m, "x") = x;
            return status;
        }
    }
    *found = false;
    return PLEAT_OK;
}
