"""Does soft matching help against noise? Show EER against SNR for several t.

    python examples/noise_and_channel.py FOLDER [PLOT.png] [--encoder model.onnx]

FOLDER holds speaker/session/recording, as LibriSpeech's dev-clean does.
"""

import argparse

from options import add_encoder_options, load_encoder, run

import roe


def main(args):
    """Enrol clean recordings, and degrade the probes."""
    result = roe.evaluation.robustness(
        roe.datasets.folder(args.folder),
        load_encoder(args),
        [*(roe.RoE(t=t) for t in (0, 2, 8, 32, 127)), roe.DenseRoE()],
        snrs=(30, 20, 10, 5),
        channels={"Reverberation": roe.audio.reverberate, "Telephone": roe.audio.telephone},
        cache=args.cache or False,
    )
    print(result)
    if args.plot:
        result.plot_snr().figure.savefig(args.plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("plot", nargs="?")
    add_encoder_options(parser)
    run(main, parser)
