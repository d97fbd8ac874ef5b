"""A PyTorch click model that one changed line trains with FTRL. The data is synthetic."""

import torch

import opwright.torch

FEATURES, INFORMATIVE = 10_000, 500
BATCH, FIELDS, STEPS = 256, 20, 400


def main() -> None:
    torch.manual_seed(0)
    truth = torch.zeros(FEATURES)
    truth[:INFORMATIVE] = 3 * torch.randn(INFORMATIVE)

    model = torch.nn.EmbeddingBag(FEATURES, 1, mode="sum", sparse=True)
    torch.nn.init.zeros_(model.weight)
    # optimizer = torch.optim.Adagrad(model.parameters(), lr=0.5)
    optimizer = opwright.torch.optim.Ftrl(model.parameters(), lr=10.0, l1=0.04)

    for step in range(STEPS + 1):
        ids = torch.randint(FEATURES, (BATCH, FIELDS))
        clicks = torch.bernoulli(truth[ids].sum(1).sigmoid())
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(ids)[:, 0], clicks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    print(f"{model.weight.count_nonzero()} of {FEATURES} weights are not zero")


if __name__ == "__main__":
    main()
