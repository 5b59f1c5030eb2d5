import PIL.Image
import pytest
import torch

import workbench as wb
from workbench.inputs import Chat, Image


def test_free_greedy_text_equals_generate(gpt2):
    weights, tokenizer = gpt2.runtime.weights, gpt2.runtime.tokenizer
    inputs = tokenizer("One, two, three, one, two,", return_tensors="pt")
    expected = weights.generate(**inputs, max_new_tokens=12, do_sample=False)[0, -12:]
    assert gpt2("One, two, three, one, two,", max_new_tokens=12).trace.tokens == expected.tolist()


def test_an_encoder_decoder_model():
    model = wb.load("google/flan-t5-small", device="cpu")
    weights, tokenizer = model.runtime.weights, model.runtime.tokenizer
    prompts = [f"Is this review positive or negative? {text}" for text in ("I love it.", "Awful.")]
    assert model.batch(prompts, wb.choice(["positive", "negative"])) == ["positive", "negative"]
    prompt = "Translate to German: The house is small. The house is old."
    expected = weights.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=30)[0]
    out = model(prompt, wb.regex("[A-Za-z. ]+"))
    assert out.trace.tokens == expected[1:].tolist()
    assert out == tokenizer.decode(expected, skip_special_tokens=True)


def test_a_vision_model_sees_each_rows_own_image():
    model = wb.load("HuggingFaceTB/SmolVLM-256M-Instruct", device="cpu")
    model.runtime.processor.image_processor.do_image_splitting = False
    red, blue = (Image(PIL.Image.new("RGB", (64, 64), name)) for name in ("red", "blue"))
    question = "What colour is this?"
    parts = [{"type": "image", "image": blue}, {"type": "text", "text": question}]
    prompts = [[red, question], Chat([{"role": "user", "content": parts}])]
    outs = model.batch(prompts, wb.regex(" The colour is (red|green|blue)"))
    assert [out.split()[-1] for out in outs] == ["red", "blue"]
    assert outs[0].trace.prompt == outs[1].trace.prompt


def test_a_tokenizer_of_another_model_is_refused(model, gpt2):
    for weights, words in ((model, gpt2), (gpt2, model)):
        with pytest.raises(wb.WorkbenchError, match="does not fit the model"):
            wb.from_transformers(weights.runtime.weights, words.runtime.tokenizer)


def test_row_5_beams_batches_and_a_second_prompt(gpt2):
    weights, tokenizer = gpt2.runtime.weights, gpt2.runtime.tokenizer
    pattern = wb.regex(" (yes|no way), [0-9]{1,2}")

    def generate(processor, prompts, **options):
        inputs = torch.tensor([tokenizer.encode(prompt) for prompt in prompts])
        ids = weights.generate(
            inputs, logits_processor=[processor], max_new_tokens=16, pad_token_id=0, **options
        )
        ends = [
            row[: row.index(tokenizer.eos_token_id)] for row in ids[:, inputs.shape[1] :].tolist()
        ]
        return tokenizer.batch_decode(ends)

    reused = wb.logits_processor(pattern, tokenizer)
    beams = generate(reused, ["Is it?"], num_beams=3, num_return_sequences=3)
    assert len(beams) == 3 and all(map(pattern.matches, beams))
    for prompt in ("Is it?", "Is it? Is it really so?", "Is it?!"):
        assert generate(reused, [prompt]) == [gpt2(prompt, pattern)]
    assert wb.Generator(gpt2, processor=reused)("Is it?") == gpt2("Is it?", pattern)

    torch.manual_seed(0)
    uneven = wb.logits_processor(wb.regex(" [ab]| [0-9] [0-9] [0-9]"), tokenizer)
    texts = generate(uneven, ["Pick a", "1 2"] * 2, do_sample=True)
    assert all(map(uneven.constraint.matches, texts)) and len(set(map(len, texts))) == 2
    with pytest.raises(wb.MatcherError, match="min_new_tokens"):
        generate(reused, ["Is it?"], min_new_tokens=15)
