#include "tools/cli/resumption.hpp"

#include "tools/cli/console.hpp"

namespace engine::cli {

Resumption::Resumption(std::filesystem::path path, const NetId& net, const Recipe& usual, const DataSet& data)
    : path_(std::move(path)), file_(path_, net) {
  const std::optional<TorchFile>& torch = file_.torch_file();
  if (!torch) {
    record_ = own_.emplace(path_, net).record();
    return;
  }
  // That program counted epochs from 0, and knew only CIFAR-10.
  const double accuracy = data.name() == "cifar10" ? torch->accuracy.value_or(0) : 0;
  record_ = {
      .recipe = usual, .epochs = torch->epoch.value_or(-1) + 1, .test_accuracy = accuracy, .best_accuracy = accuracy};
}

PartEpoch Resumption::part_under(const Recipe& recipe, Index train_images) const {
  const PartEpoch& part = record_.part;
  const bool same_order =
      part.of_images == train_images && recipe.seed == record_.recipe.seed && recipe.shuffle == record_.recipe.shuffle;
  const bool between_batches = part.images % recipe.batch_size == 0 || part.images == train_images;
  return same_order && between_batches ? part : PartEpoch{};
}

void Resumption::load(Session& session, const RunRecord& start) const {
  // Both come from one opening of the file, which another run may be replacing.
  session.set_weights((own_ ? *own_ : file_).weights(session.parameters()));
  const bool has_momentum = own_ && own_->has_velocities();
  if (has_momentum) session.set_velocities(own_->velocities(session.trained_parameters()));

  const PartEpoch& part = record_.part;
  say("Resume  {}, {}", path_.string(),
      part.images > 0 ? fmt::format("{} of {} images into epoch {}", part.images, part.of_images, start.epochs + 1)
                      : fmt::format("after epoch {}", start.epochs));
  if (start.part != part)
    say("        The data or its batches have changed, so that epoch takes all its images again.");
  if (!has_momentum) say("        That file holds no momentum, so momentum starts from zero.");
}

}  // namespace engine::cli
