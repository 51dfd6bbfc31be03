"""One of the two processes of `test_watch.py`. It writes what it saw into a folder."""

import faulthandler
import json
import sys
from pathlib import Path

if __name__ == "__main__":
    faulthandler.dump_traceback_later(290, exit=True)  # even if the test itself is ended

    import torch
    from transformers import Trainer, TrainingArguments

    import toolkit as tk

    folder, tokenizer, model = Path(sys.argv[1]), tk.samples.tokenizer(), tk.samples.model()
    tokenizer.pad_token = tokenizer.eos_token
    rows = [{"input_ids": [40 + n, 50, 60], "labels": [40 + n, 50, 60]} for n in range(4)]
    rows[3]["labels"] = [50, 60, -100]
    options = TrainingArguments(
        folder,
        per_device_train_batch_size=1,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        ddp_backend="gloo",
        use_cpu=True,
        save_strategy="no",
    )
    trainer, refusal = Trainer(model, options, None, rows, processing_class=tokenizer), ""
    if options.process_index == 0:
        try:
            tk.inspect_trainer(trainer)
        except tk.InputError as error:
            refusal = str(error)
    with tk.watch(model, tokenizer) as report:
        trainer.train()
    weights = sum(weight.double().sum().item() for weight in model.parameters())
    seen = {"refusal": refusal, "counts": report.counts, "report": repr(report), "weights": weights}
    (folder / f"{options.process_index}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()
