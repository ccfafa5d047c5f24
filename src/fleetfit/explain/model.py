"""The words for what is said of a served language model."""

_PARTS = (
    "{weights:rough} of {precision} weights + {cache:rough} of cache"
    " ({concurrency:,} x {context:,} tokens) + {runtime:rough} of runtime"
)

WORDS = {
    "sum": "{model} on {engine} needs {about}{cards:#GPU} of {total:rough}: "
    + _PARTS
    + ", in {share:.0%} of the card",
    "sum-host": "{model} on {engine} needs {about}{total:rough} of host memory: " + _PARTS,
    "cannot-load": "{model} cannot load on the stated {card} of {has:rough}: it needs"
    " {needs:rough} on each GPU",
    "cannot-load-type": "{model} cannot load on the stated {card}: its data type needs compute"
    " capability {needs}, and the card has {has}",
    "cannot-load-host": "{model} cannot load in the stated {has:rough} of memory: it needs"
    " {needs:rough}",
    "cannot-load-cards": "{model} cannot load on {gpus:#GPU}: the engine is told to use {cards},"
    " so the others must be on other machines",
    "cannot-load-heads": "{model} cannot load on {cards} GPUs: its {heads} attention heads cannot"
    " be shared evenly between them",
    "idle-cards": "{engine} is told to use {cards} of its {gpus} GPUs; set its tensor parallel size"
    " to share the model between all",
    "long-context": "a context of {context:,} tokens is over the model's own {most:,}, which the"
    " engine refuses unless its positions are scaled",
    "no-gpu": "asks for no GPU, so its model is counted in host memory, where {engine} needs a"
    " build for CPUs; to give it one, pass {change:set}",
    "unknown": "the model {model:quoted} is unknown, so its memory is not counted; give its hub id"
    " or the path of its config.json with {change:set}",
    "unknown-id": "the model {model:quoted} is unknown, so its memory is not counted; fetch its"
    " description with `fleetfit catalog update --model {model}`",
    "unnamed": "runs {engine} and does not name the model, so its memory is not counted; name it"
    " with {change:set}",
    "keys-idle": "states a context, concurrency or quantization, and no model; name it with"
    " {change:set}",
    "other-device": "serves a model on {device}, and only GPUs are sized from a model",
    "no-fit": "The need is its model's: {sum}. "
    "`fleetfit pick --model {model:shell}` compares more cards,"
    " a shorter context and quantizations.",
    "unreadable": "the description of {model:quoted} cannot be read: {problem}",
    "rough": "the need of {model} is rough, since only its size is known; {advice}",
    "like": "the need of {model} is rough, since it is taken to have the shape of {like}; {advice}",
    "fetch": "`fleetfit catalog update --model {model}` fetches its description",
    "point": "the key model takes the path of its config.json or GGUF file",
    "unread": "the model's need leaves out {flags:list}, which fleetfit could not read or does not"
    " model",
    "several": "names {models:some}; only the largest, {largest}, is counted, as if one is loaded"
    " at a time",
    "not-passed-on": "{model} needs {needs:rough} on each GPU, which was derived and is not passed"
    " on; to ask for it, pass {change:set}",
    "remedy": "{change} fits: {flag}",
    "remedy-cards": "If the work can be split, {cards} cards of {size:size} fit.",
    "shorter": "A context of {context:,} tokens",
    "quantized": "Quantizing to {quantization}",
}
